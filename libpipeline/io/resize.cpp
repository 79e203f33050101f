#include "libpipeline/io/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace stagewise::io {
namespace {

/// The neighbouring source pixels that make one on the canvas.
struct Taps {
  std::int64_t target;
  std::int64_t first;
  std::vector<float> weights;
};

/// A triangle that is widened when shrinking, so that every source pixel counts.
std::vector<Taps> taps_along(const Side& side, std::int64_t extent) {
  const double step = 1 / side.factor();
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all;
  for (std::int64_t target = std::max<std::int64_t>(side.offset, 0);
       target < std::min(extent, side.offset + side.resized); ++target) {
    const double centre = (static_cast<double>(target - side.offset) + 0.5) * step - 0.5;
    Taps taps{target, std::max<std::int64_t>(std::llround(std::floor(centre - reach)) + 1, 0)};
    for (std::int64_t source = taps.first;
         source < side.original && static_cast<double>(source) < centre + reach; ++source) {
      taps.weights.push_back(
          static_cast<float>(1 - std::abs(static_cast<double>(source) - centre) / reach));
    }
    const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (float& weight : taps.weights) {
      weight = static_cast<float>(weight / total);
    }
    all.push_back(std::move(taps));
  }
  return all;
}

void add_row(std::span<float> sums, const std::uint8_t* __restrict row, float weight) {
  for (std::size_t at = 0; at < sums.size(); ++at) {
    sums[at] += weight * static_cast<float>(row[at]);
  }
}

void draw_pixel(const float* source, const std::vector<float>& weights, std::uint8_t* pixel) {
  std::array<float, 3> sums{0.5, 0.5, 0.5};  // So that the cast below rounds.
  for (const float weight : weights) {
    for (float& sum : sums) {
      sum += weight * *source++;
    }
  }
  std::ranges::transform(
      sums, pixel, [](float sum) { return static_cast<std::uint8_t>(std::min(sum, 255.0F)); });
}

}  // namespace

void draw_resized(const Tensor& picture, const Side& rows, const Side& columns, Tensor& canvas) {
  const std::vector<Taps> across = taps_along(columns, canvas.shape()[1]);
  const std::int64_t left = across.front().first;
  std::vector<float> blend(3 * (across.back().first + across.back().weights.size() - left));
  for (const Taps& down : taps_along(rows, canvas.shape()[0])) {
    std::ranges::fill(blend, 0.0F);
    std::int64_t row = down.first;
    for (const float weight : down.weights) {
      add_row(blend, &picture.values<std::uint8_t>()[3 * (row++ * columns.original + left)],
              weight);
    }
    std::uint8_t* const line = &canvas.values<std::uint8_t>()[3 * down.target * canvas.shape()[1]];
    for (const Taps& taps : across) {
      draw_pixel(&blend[3 * (taps.first - left)], taps.weights, line + 3 * taps.target);
    }
  }
}

}  // namespace stagewise::io
