#pragma once

#include <algorithm>
#include <cmath>

#include "graph/ops/resampling.hpp"

namespace stagewise {

/// Which pixels a `GridSample` reads along one axis.
class GridAxis {
 public:
  /// Throws for a mode that it does not know.
  GridAxis(const Attributes& attributes, std::int64_t size);

  /// Calls `visit(pixel, weight)` for at most four of them.
  template <typename Visit>
  void for_neighbours(double coordinate, const Visit& visit) const {
    const double position =
        aligns_corners_ ? (coordinate + 1) / 2 * (size_ - 1) : ((coordinate + 1) * size_ - 1) / 2;
    const auto add = [&](double pixel, double weight) {
      if (const bool is_inside = pixel >= 0 && pixel < size_; !is_inside) {
        pixel = brought_inside(pixel);
      }
      if (pixel >= 0) {
        visit(static_cast<std::int64_t>(pixel), weight);
      }
    };
    if (reach_ == 0) {
      // Rounded as float32 first, so that a position meant to be a tie is one.
      add(std::nearbyint(static_cast<float>(position)), 1);
    }
    const double base = std::floor(position);
    for (int step = 1 - reach_; step <= reach_; ++step) {
      const double distance =
          std::isfinite(position) ? std::abs(position - base - step) : std::abs(step);
      add(base + step, reach_ == 1 ? 1 - distance : cubic_weight(distance, -0.75));
    }
  }

 private:
  /// Negative or NaN for a pixel that is left out.
  double brought_inside(double pixel) const;

  double size_;
  /// The neighbours on each side, or 0 for the nearest alone.
  int reach_;
  std::string_view padding_;
  bool aligns_corners_;
};

}  // namespace stagewise
