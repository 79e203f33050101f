#include "libpipeline/backends/cpu/steps/filters.hpp"

#include "graph/tensor/strided.hpp"

namespace stagewise::cpu {

void Filters::pack(const float* weights, const ChannelAffine& affine, float* target) const {
  const StridedCopy taps_first(Shape{panels.columns, taps(), channels}, {panels.depth, channels, 1},
                               {panels.depth, 1, taps()}, sizeof(float));
  std::vector<float> reordered(taps() > 1 ? panels.columns * panels.depth : 0);
  for (std::int64_t group = 0; group < groups; ++group, target += floats_per_group()) {
    const std::int64_t first = group * panels.columns;
    const float* source = weights + first * panels.depth;
    if (taps() > 1) {
      taps_first(reinterpret_cast<std::byte*>(reordered.data()),
                 reinterpret_cast<const std::byte*>(source));
      source = reordered.data();
    }
    panels.pack(source, 1, panels.depth, &affine.scale[first], target);
    panels.pack_bias(&affine.shift[first], target + panels.floats());
  }
}

Product::Operands Filters::operands(const float* packed, std::int64_t group, const float* left,
                                    const float* residual, float* output) const {
  const float* const own = packed + group * floats_per_group();
  const std::int64_t column = group * panels.columns;
  return {left + group * channels / panels.routines.left_per_word, own, own + panels.floats(),
          residual != nullptr ? residual + column : nullptr, output + column};
}

}  // namespace stagewise::cpu
