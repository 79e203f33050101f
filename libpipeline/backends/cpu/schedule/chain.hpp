#pragma once

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/schedule/schedule.hpp"

/// Depth-first execution: steps over channels-last images take turns row by row, so that what one
/// hands to the next never leaves the cache.
namespace stagewise::cpu {

/// The rows of some images, one after another, of which only the latest `capacity` may be kept.
struct Rows {
  float* at(std::int64_t row) const { return data + row % capacity * floats; }

  float* data;
  std::int64_t floats;
  std::int64_t capacity;
};

/// A step that can make each row of its output on its own.
struct RowStep {
  /// The row of the input under tap `tap` for that row of the output; null in the padding.
  static const float* under(const WindowAxis& y, const Rows& input, std::int64_t row,
                            std::int64_t tap) {
    const std::int64_t source = y.source(row % y.output, tap);
    return y.is_inside(source) ? input.at(row / y.output * y.input + source) : nullptr;
  }

  std::int64_t rows() const { return images * y.output; }

  /// What `make_row` reads through its `Rows`. Without one, it can only start a chain.
  Slot input;
  Slot output;
  std::int64_t images;
  WindowAxis y;
  /// In a row.
  std::int64_t input_floats;
  std::int64_t output_floats;
  std::int64_t work;
  /// Weights, which every row reads again.
  std::int64_t weight_bytes = 0;
  std::function<void(const Frame&, const Rows& input, std::int64_t row, float* output)> make_row;
  /// A better way to do all rows, if there is one.
  Step whole;
};

using Chain = std::vector<RowStep>;

/// Whether it pays, and is possible, for `next` to take its input from the end of the chain.
bool can_extend(std::span<const RowStep> chain, const RowStep& next);

/// Only the first one's input and the last one's output are in their slots. A profiled run shares
/// out its time among the `kernels` that the steps belong to.
Step chain_step(Chain chain, std::vector<std::size_t> kernels);

}  // namespace stagewise::cpu
