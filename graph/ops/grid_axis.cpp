#include "graph/ops/grid_axis.hpp"

namespace stagewise {

GridAxis::GridAxis(const Attributes& attributes, std::int64_t size)
    : size_(static_cast<double>(size)),
      padding_(attributes.choice("padding_mode", {"zeros", "border", "reflection"})),
      aligns_corners_(attributes.flag("align_corners")) {
  const std::string_view mode =
      attributes.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  reach_ = mode == "nearest" ? 0 : mode.ends_with("cubic") ? 2 : 1;
}

double GridAxis::brought_inside(double pixel) const {
  if (padding_ == "zeros" || size_ == 0) {
    return -1;
  }
  if (padding_ == "reflection") {
    // Between the outer pixels' centres, or their edges.
    const double least = aligns_corners_ ? 0 : -0.5;
    const double span = size_ - (aligns_corners_ ? 1 : 0);
    const double phase = span > 0 ? std::fmod(std::abs(pixel - least), 2 * span) : 0;
    pixel = std::round(least + (phase > span ? 2 * span - phase : phase));
  }
  return std::clamp(pixel, 0.0, size_ - 1);
}

}  // namespace stagewise
