#pragma once

#include "libpipeline/backends/cuda/device/elements.hpp"

/// Jobs whose items are lines, which the threads of a team share. They compute in float32.
namespace stagewise::cuda {

/// From strided lines, plus a mask if there is one, to contiguous lines.
struct Softmax {
  static constexpr bool by_warps = true;

  template <typename Team, int /*Width*/>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    const auto starts = lines(item);
    const auto score = [&](std::int64_t at) {
      const auto value = input.load<float>(starts[0] + at * steps[0]);
      return mask.data != nullptr ? value + mask.load<float>(starts[1] + at * steps[1]) : value;
    };
    float largest = -INFINITY;
    for (std::int64_t at = Team::lane(); at < length; at += Team::size) {
      largest = larger(largest, score(at));
    }
    largest = Team::largest(largest);
    float sum = 0;
    for (std::int64_t at = Team::lane(); at < length; at += Team::size) {
      sum += expf(score(at) - largest);
    }
    sum = Team::sum(sum);
    const bool is_cleared = clears_nan && !(sum >= 0);
    for (std::int64_t at = Team::lane(); at < length; at += Team::size) {
      const float shifted = score(at) - largest;
      const float value = is_logarithm ? shifted - logf(sum) : expf(shifted) / sum;
      output.store(item * length + at, is_cleared ? 0 : value);
    }
  }

  std::uint32_t items;
  std::int64_t length;
  /// Both are for the input and the mask.
  Indexer<2> lines;
  std::array<std::int64_t, 2> steps;
  bool is_logarithm;
  bool clears_nan;
  Elements input;
  Elements mask;
  Elements output;
};

/// On contiguous lines. The scale and the shift may be null.
struct Normalise {
  static constexpr bool by_warps = true;

  template <typename Team, int Width>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    const std::int64_t start = item * length;
    const std::int64_t first = Team::lane() * Width;
    float sum = 0;
    for (std::int64_t at = first; at < length; at += Team::size * Width) {
      for (const float value : input.load<float, Width>(start + at, 1)) {
        sum += value;
      }
    }
    const float mean = Team::sum(sum) / static_cast<float>(length);
    float squares = 0;
    for (std::int64_t at = first; at < length; at += Team::size * Width) {
      for (const float value : input.load<float, Width>(start + at, 1)) {
        squares += (value - mean) * (value - mean);
      }
    }
    const float inverse = 1 / sqrtf(Team::sum(squares) / static_cast<float>(length) + epsilon);
    for (std::int64_t at = first; at < length; at += Team::size * Width) {
      Pack<float, Width> values = input.load<float, Width>(start + at, 1);
      const auto scales =
          scale.data != nullptr ? scale.load<float, Width>(at, 1) : Pack<float, Width>{};
      const auto shifts =
          shift.data != nullptr ? shift.load<float, Width>(at, 1) : Pack<float, Width>{};
      for (int place = 0; place < Width; ++place) {
        const float factor = scale.data != nullptr ? scales[place] : 1;
        values[place] = (values[place] - mean) * inverse * factor + shifts[place];
      }
      output.store(start + at, 1, values);
    }
  }

  std::uint32_t items;
  bool is_wide;
  std::int64_t length;
  float epsilon;
  Elements input;
  Elements output;
  Elements scale;
  Elements shift;
};

/// Sums or maxima of strided lines, times `factor`.
struct Reduce {
  static constexpr bool by_warps = true;

  template <typename Team, int /*Width*/>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    const std::int64_t start = kept(item)[0];
    float total = is_largest ? -INFINITY : 0;
    for (std::uint32_t at = Team::lane(); at < length; at += Team::size) {
      const auto value = input.load<float>(start + reduced(at)[0]);
      total = is_largest ? larger(total, value) : total + value;
    }
    total = is_largest ? Team::largest(total) : Team::sum(total);
    if (Team::lane() == 0) {
      output.store(item, total * factor);
    }
  }

  std::uint32_t items;
  std::uint32_t length;
  Indexer<1> kept;
  Indexer<1> reduced;
  bool is_largest;
  float factor;
  Elements input;
  Elements output;
};

}  // namespace stagewise::cuda
