#include "libpipeline/backends/cpu/schedule/panels.hpp"

#include <algorithm>

#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/simd/transpose.hpp"

namespace stagewise::cpu {
namespace {

/// One panel of `count` columns, with zeros up to `width`.
void copy_panel(const float* source, std::int64_t depth, std::int64_t depth_stride,
                std::int64_t count, std::int64_t column_stride, std::int64_t width, float* target) {
  if (count < width) {
    std::fill_n(target, depth * width, 0.0F);
  }
  if (depth_stride == 1 && column_stride != 1) {
    transpose_routines().transpose({depth, count, width, column_stride}, target, source);
    return;
  }
  for (std::int64_t k = 0; k < depth; ++k, source += depth_stride, target += width) {
    for (std::int64_t column = 0; column < count; ++column) {
      target[column] = source[column * column_stride];
    }
  }
}

}  // namespace

TileRoutines tile_routines_for(Precision precision, std::int64_t run) {
  return precision == Precision::BFloat16 && run % 2 == 0 ? bfloat16_tile_routines()
                                                          : tile_routines();
}

void Panels::pack_words(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
                        float* target) const {
  for (std::int64_t first = 0; first < columns; first += routines.panel_width) {
    const std::int64_t count = std::min(routines.panel_width, columns - first);
    copy_panel(source + first * column_stride, depth_words(), depth_stride, count, column_stride,
               round_up(count, routines.lanes), target + first * depth_words());
  }
}

void Panels::pack(const float* source, std::int64_t depth_stride, std::int64_t column_stride,
                  const double* scales, float* target) const {
  const bool is_narrow = routines.weights_per_word > 1;
  const Scratch wide(is_narrow ? depth * routines.panel_width : 0);
  for (std::int64_t first = 0; first < columns; first += routines.panel_width) {
    const std::int64_t count = std::min(routines.panel_width, columns - first);
    const std::int64_t width = round_up(count, routines.lanes);
    float* const words = target + first * depth_words();
    float* const panel = is_narrow ? wide.data() : words;
    copy_panel(source + first * column_stride, depth, depth_stride, count, column_stride, width,
               panel);
    if (scales != nullptr && std::count(scales + first, scales + first + count, 1) < count) {
      for (float* line = panel; line < panel + depth * width; line += width) {
        std::transform(line, line + count, scales + first, line, [](float weight, double scale) {
          return static_cast<float>(weight * scale);
        });
      }
    }
    if (is_narrow) {
      Panels{depth, count, routines}.narrow(panel, words);
    }
  }
}

Panels Panels::widened() const {
  return {depth, columns, {routines.lanes, routines.panel_width, 1, 1, nullptr}};
}

void Panels::narrow(const float* wide, float* target) const {
  static constexpr std::array<float, 64> zeros{};
  const auto pair = narrowing_routines().pair_bfloat16;
  for (std::int64_t first = 0; first < columns; first += routines.panel_width) {
    const std::int64_t width = std::min(routines.panel_width, padded_columns() - first);
    const auto line = [&](std::int64_t k) {
      return k < depth ? wide + first * depth + k * width : zeros.data();
    };
    for (std::int64_t word = 0, words = depth_words(); word < words; ++word, target += width) {
      pair(line(2 * word), line(2 * word + 1), target, width);
    }
  }
}

void Panels::pack_bias(const double* bias, float* target) const {
  for (std::int64_t column = 0; column < padded_columns(); ++column) {
    target[column] = column < columns ? static_cast<float>(bias[column]) : 0;
  }
}

}  // namespace stagewise::cpu
