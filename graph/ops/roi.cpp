// Pooling over regions of interest.

#include <algorithm>

#include "graph/base/limits.hpp"
#include "graph/base/text.hpp"
#include "graph/ops/operator.hpp"
#include "graph/ops/sampling.hpp"

namespace stagewise {
namespace {

Shapes pooled_shape(const Call& call, const Shape& bins, std::int64_t numbers) {
  call.require_rank(0, 4, 4);
  call.require_shape(1, {free_size, numbers});
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) {
    fail("the output size {} must be a height and a width", list_to_string(bins));
  }
  return {Shape{call.shape(1)[0], call.shape(0)[1], bins[0], bins[1]}};
}

/// Where the planes of one image start.
const double* image_at(const Call& call, const Reals& input, std::int64_t image) {
  if (image < 0 || image >= call.shape(0)[0]) {
    fail("a region is in image {} of {}", image, call.shape(0)[0]);
  }
  return input.data() + image * AxisSplit(call.shape(0), 0).inner;
}

Shapes align_shape(const Call& call) {
  Shapes shapes = pooled_shape(
      call,
      {call.attributes().integer("output_height", 1), call.attributes().integer("output_width", 1)},
      4);
  call.require_shape(2, {call.shape(1)[0]});
  return shapes;
}

/// For each bin along one side of a region, the neighbours of each of its samples.
std::vector<std::vector<Neighbours>> align_samples(const Call& call, double from, double to,
                                                   std::int64_t bins, std::int64_t size) {
  const Attributes& attributes = call.attributes();
  const bool is_centred =
      call.opset() >= 16 && attributes.choice("coordinate_transformation_mode",
                                              {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const float scale = attributes.number("spatial_scale", 1);
  // In float32, since the number of samples is rounded up from it.
  const float start = static_cast<float>(from) * scale - (is_centred ? 0.5F : 0);
  const float length = static_cast<float>(to) * scale - (is_centred ? 0.5F : 0) - start;
  const double bin = (is_centred ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  const std::int64_t stated = attributes.integer("sampling_ratio", 0);
  // A region that ends before it starts has no samples.
  const std::int64_t count =
      stated > 0 ? stated : convert_number<std::int64_t>(std::ceil(std::max(bin, 0.0)));
  if (count > limits::window_extent / bins) {
    fail("a region from {} to {} needs too many samples", from, to);
  }
  std::vector<std::vector<Neighbours>> samples(bins);
  for (std::int64_t sample = 0; sample < bins * count; ++sample) {
    const double position =
        start + bin * (static_cast<double>(sample) + 0.5) / static_cast<double>(count);
    const auto extent = static_cast<double>(size);
    samples[sample / count].push_back(
        position >= -1 && position <= extent && size > 0
            ? linear_neighbours(std::clamp(position, 0.0, extent - 1), size)
            : Neighbours());
  }
  return samples;
}

/// The maximum is over the weighted neighbours, not over their blends: so ONNX defines it.
double pool_samples(const double* plane, const std::vector<Neighbours>& samples, bool takes_most) {
  double sum = 0;
  double most = samples.empty() ? 0 : -std::numeric_limits<double>::infinity();
  for (const Neighbours& sample : samples) {
    sum += blend(plane, sample);
    most = sample.size() < 4 ? std::max(most, 0.0) : most;
    for (const Neighbour& neighbour : sample) {
      most = std::max(most, neighbour.weight * plane[neighbour.index]);
    }
  }
  return takes_most ? most : sum / static_cast<double>(std::max<std::size_t>(samples.size(), 1));
}

void evaluate_align(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const Reals regions = reals_of(call.value(1));
  const Integers images = call.integers(2);
  const Shape& shape = outputs[0].shape();
  const std::int64_t height = call.shape(0)[2];
  const std::int64_t width = call.shape(0)[3];
  const bool takes_most =
      lower_case(call.attributes().choice("mode", {"avg", "max", "AVG", "MAX"})) == "max";
  Reals result(outputs[0].size());
  for (std::int64_t region = 0; region < shape[0]; ++region) {
    const double* const image = image_at(call, input, images[region]);
    const double* const edges = &regions[4 * region];
    const auto rows = align_samples(call, edges[1], edges[3], shape[2], height);
    const auto columns = align_samples(call, edges[0], edges[2], shape[3], width);
    for (std::int64_t bin = 0; bin < shape[2] * shape[3]; ++bin) {
      std::vector<Neighbours> samples;
      for (const Neighbours& row : rows[bin / shape[3]]) {
        for (const Neighbours& column : columns[bin % shape[3]]) {
          samples.push_back(along_both(row, column, width));
        }
      }
      for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
        result[(region * shape[1] + channel) * shape[2] * shape[3] + bin] =
            pool_samples(image + channel * height * width, samples, takes_most);
      }
    }
  }
  store(std::move(result), outputs[0]);
}

void evaluate_max_roi_pool(const Call& call, Outputs outputs) {
  const Reals input = reals_of(call.value(0));
  const std::vector<float> regions = to_vector<float>(call.value(1));
  const float scale = call.attributes().number("spatial_scale", 1);
  const Shape& sizes = call.shape(0);
  Reals result;
  for_each_position(outputs[0].shape(), [&](Sizes place) {
    const float* const region = &regions[5 * place[0]];
    const auto span_along = [&](std::size_t axis, float from, float to) {
      const float start = std::round(from * scale);
      const float bin = std::max(std::round(to * scale) - start + 1, 1.0F) /
                        static_cast<float>(outputs[0].shape()[axis]);
      const auto inside = [&](float edge) {
        return std::clamp(convert_number<std::int64_t>(start + edge), {}, sizes[axis]);
      };
      return std::pair(inside(std::floor(bin * static_cast<float>(place[axis]))),
                       inside(std::ceil(bin * static_cast<float>(place[axis] + 1))));
    };
    const auto [top, bottom] = span_along(2, region[2], region[4]);
    const auto [left, right] = span_along(3, region[1], region[3]);
    const double* const plane = image_at(call, input, convert_number<std::int64_t>(region[0])) +
                                place[1] * sizes[2] * sizes[3];
    double most = top < bottom && left < right ? -std::numeric_limits<double>::infinity() : 0;
    for (std::int64_t row = top; row < bottom && left < right; ++row) {
      most = std::max(
          most, *std::max_element(plane + row * sizes[3] + left, plane + row * sizes[3] + right));
    }
    result.push_back(most);
  });
  store(std::move(result), outputs[0]);
}

}  // namespace

Operators roi_operators() {
  return {
      {.type = "MaxRoiPool",
       .inputs = {2},
       .types = floating_type,
       .shapes =
           [](const Call& call) {
             return pooled_shape(call, call.attributes().integers("pooled_shape"), 5);
           },
       .evaluate = evaluate_max_roi_pool},
      {.type = "RoiAlign",
       .inputs = {3},
       .types = first_type,
       .shapes = align_shape,
       .evaluate = evaluate_align},
  };
}

}  // namespace stagewise
