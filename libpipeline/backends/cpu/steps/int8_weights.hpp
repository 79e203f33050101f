#pragma once

#include "libpipeline/backends/cpu/schedule/packing.hpp"
#include "libpipeline/backends/cpu/schedule/panels.hpp"
#include "libpipeline/backends/fusion/quantised.hpp"

namespace stagewise::cpu {

/// The weights of a quantised product as int8 panels. With `a` for the left factor and `z` for its
/// zero point, a filter's result is `sum(a * weight) - z * total - zero * sum(a)`.
struct Int8Weights {
  Int8Weights(const QuantisedProduct& product, const Tensor& weights, std::int64_t group_count,
              Packing& packing);

  std::int64_t groups;
  /// Input channels in a group, and the same rounded up to whole words.
  std::int64_t channels;
  std::int64_t padded_channels;
  /// Those of one group, with rows in the order (tap, channel).
  Panels panels;
  /// Group after group.
  Tensor packed;
  /// For each filter: its zero point, and the sum of its weights less that.
  std::vector<std::int32_t> zeros;
  std::vector<std::int64_t> totals;
  /// One column that gives `sum(a)`; no tensor if all zero points are 0.
  Panels ones_panels;
  Tensor ones;
};

}  // namespace stagewise::cpu
