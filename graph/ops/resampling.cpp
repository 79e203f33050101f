#include "graph/ops/resampling.hpp"

#include <algorithm>
#include <cmath>

namespace stagewise {

double cubic_weight(double distance, double a) {
  if (distance <= 1) {
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  }
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

Resampler::Resampler(const Operation& operation)
    : mode_(operation.attributes.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
      mapping_(operation.attributes.choice(
          "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      cubic_coefficient_(operation.attributes.number("cubic_coeff_a", -0.75F)),
      antialias_(operation.attributes.flag("antialias")),
      exclude_outside_(operation.attributes.flag("exclude_outside")) {
  if (operation.opset < 11) {
    mapping_ = "asymmetric";
    rounding_ = "legacy";
  } else if (is_nearest()) {
    rounding_ = operation.attributes.choice(
        "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  }
}

// Each step is rounded as in ONNX Runtime, which models are checked against: it decides the ties.
float Resampler::source_of(const ResizeAxis& axis, float position) const {
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  if (mapping_ == "asymmetric") {
    return position / axis.scale;
  }
  if (mapping_ == "align_corners") {
    return axis.output == 1 ? 0 : position * (input - 1) / (output - 1);
  }
  if (mapping_ == "tf_half_pixel_for_nn") {
    return (position + 0.5F) / axis.scale;
  }
  if (crops()) {
    return axis.output == 1 ? 0.5F * (axis.start + axis.end) * (input - 1)
                            : axis.start * (input - 1) +
                                  position * (axis.end - axis.start) * (input - 1) / (output - 1);
  }
  if (mapping_ == "half_pixel_symmetric") {
    const float shift = input / 2 * (1 - output / (axis.scale * input));
    return static_cast<float>(shift + (position + 0.5) / axis.scale - 0.5);
  }
  const float centred = (position + 0.5F) / axis.scale - 0.5F;
  return mapping_ == "pytorch_half_pixel" && axis.output == 1 ? 0 : centred;
}

std::int64_t Resampler::nearest(const ResizeAxis& axis, float source) const {
  // A coordinate this near to a half is taken for a tie that rounding has moved.
  constexpr float tie_width = 1e-6F;
  float rounded = std::floor(source);
  const float past_half = source - rounded - 0.5F;
  if (rounding_ == "round_prefer_floor") {
    rounded += past_half > tie_width ? 1 : 0;
  } else if (rounding_ == "round_prefer_ceil") {
    rounded += past_half >= -tie_width ? 1 : 0;
  } else if (rounding_ == "ceil" || (rounding_ == "legacy" && axis.scale < 1)) {
    rounded = std::ceil(source);
  }
  return std::clamp<std::int64_t>(convert_number<std::int64_t>(rounded), 0, axis.input - 1);
}

double Resampler::filter(double distance) const {
  const double x = std::abs(distance);
  return mode_ == "cubic" ? cubic_weight(x, cubic_coefficient_) : std::max(1 - x, 0.0);
}

Sample Resampler::interpolate(const ResizeAxis& axis, double source) const {
  const double squeeze = antialias_ ? std::min<double>(axis.scale, 1) : 1;
  const double reach = (mode_ == "cubic" ? 2 : 1) / squeeze;
  Sample sample;
  double total = 0;
  for (auto position = static_cast<std::int64_t>(std::ceil(source - reach));
       static_cast<double>(position) <= source + reach; ++position) {
    const double weight = filter((static_cast<double>(position) - source) * squeeze);
    const std::int64_t inside = std::clamp<std::int64_t>(position, 0, axis.input - 1);
    if (weight != 0 && (inside == position || !exclude_outside_)) {
      sample.positions.push_back(inside);
      sample.weights.push_back(weight);
      total += weight;
    }
  }
  for (double& weight : sample.weights) {
    weight /= total;
  }
  return sample;
}

void Resampler::check(const ResizeAxis& axis) const {
  const float exact_output = axis.scale * static_cast<float>(axis.input);
  if (mapping_ == "align_corners" && exact_output - static_cast<float>(axis.output) > 0.01F) {
    // ONNX's text and ONNX Runtime align the rounded size, and ONNX's own tests the exact one.
    fail("align_corners is ambiguous for a scale of {} on a size of {}; give sizes instead",
         axis.scale, axis.input);
  }
}

std::vector<Sample> Resampler::samples(const ResizeAxis& axis) const {
  std::vector<Sample> result(axis.output);
  for (std::int64_t position = 0; position < axis.output; ++position) {
    const float source = source_of(axis, static_cast<float>(position));
    if (!crops() || (source >= 0 && source <= static_cast<float>(axis.input - 1))) {
      result[position] =
          is_nearest() ? Sample{{nearest(axis, source)}, {1}} : interpolate(axis, source);
    }
  }
  return result;
}

}  // namespace stagewise
