#include "libpipeline/backends/cpu/steps/int8_weights.hpp"

#include <algorithm>
#include <numeric>

#include "graph/tensor/strided.hpp"

namespace stagewise::cpu {
namespace {

constexpr std::int64_t word = 4;

std::span<std::int8_t> signed_bytes(Tensor& tensor) {
  return {reinterpret_cast<std::int8_t*>(tensor.bytes().data()), tensor.bytes().size()};
}

/// As [filter, tap, channel], with zeros for the channels of the padding.
Tensor by_filters(const Tensor& weights, bool is_convolution, const Shape& shape,
                  std::int64_t padded_channels) {
  const std::int64_t taps = shape[1];
  Tensor source = weights;
  if (weights.type() == ElementType::UInt8) {
    source = weights.clone();
    for (std::byte& weight : source.bytes()) {
      weight ^= std::byte{128};
    }
  }
  Tensor ordered(ElementType::Int8, {shape[0], taps, padded_channels});
  const StridedCopy copy(
      shape, row_major_strides(ordered.shape()),
      is_convolution ? Strides{taps * shape[2], 1, taps} : Strides{1, 0, shape[0]}, 1);
  copy(ordered.bytes().data(), source.bytes().data());
  return ordered;
}

bool are_small(std::span<const std::int8_t> weights) {
  int most = 0;
  for (std::size_t at = 0; at < weights.size(); at += 2) {
    most = std::max(most, std::abs(weights[at]) + std::abs(weights[at + 1]));
  }
  return most <= 128;
}

/// Packs some filters, and may reorder them.
void pack(const Panels& panels, std::span<std::int8_t> filters, float* target) {
  if (panels.routines.left_per_word < word) {
    for (std::size_t at = 0; at < filters.size(); at += word) {
      std::swap(filters[at + 1], filters[at + 2]);
    }
  }
  panels.pack_words(reinterpret_cast<const float*>(filters.data()), 1, panels.depth_words(),
                    target);
}

}  // namespace

Int8Weights::Int8Weights(const QuantisedProduct& product, const Tensor& weights,
                         std::int64_t group_count, Packing& packing)
    : groups(group_count),
      channels(weights.shape()[product.is_convolution ? 1 : 0]),
      padded_channels(round_up(channels, word)),
      panels{weights.size() / product.filters / channels * padded_channels,
             product.filters / groups},
      ones_panels{panels.depth, 1} {
  const std::int64_t taps = panels.depth / padded_channels;
  Tensor ordered = by_filters(weights, product.is_convolution, {product.filters, taps, channels},
                              padded_channels);
  const std::span<std::int8_t> all = signed_bytes(ordered);
  ones_panels.routines = panels.routines =
      are_small(all) ? int8_tile_routines().small : int8_tile_routines().any;

  for (std::int64_t filter = 0; filter < product.filters; ++filter) {
    zeros.push_back(static_cast<std::int32_t>(product.weight_zeros[filter]) -
                    (weights.type() == ElementType::UInt8 ? 128 : 0));
    const std::span<std::int8_t> own = all.subspan(filter * panels.depth, panels.depth);
    totals.push_back(std::accumulate(own.begin(), own.end(), -zeros.back() * taps * channels));
  }
  packed = packing.allocate(groups * panels.floats());
  const std::int64_t group_bytes = panels.columns * panels.depth;
  for (std::int64_t group = 0; group < groups; ++group) {
    pack(panels, all.subspan(group * group_bytes, group_bytes),
         &packed.values<float>()[group * panels.floats()]);
  }

  if (std::ranges::count(zeros, 0) < product.filters) {
    Tensor column(ElementType::Int8, {panels.depth});
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      std::ranges::fill(signed_bytes(column).subspan(tap * padded_channels, channels), 1);
    }
    ones = packing.allocate(ones_panels.floats());
    pack(ones_panels, signed_bytes(column), ones.values<float>().data());
  }
}

}  // namespace stagewise::cpu
