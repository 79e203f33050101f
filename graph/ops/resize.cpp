// Resizing, done one axis at a time.

#include <algorithm>
#include <cmath>

#include "graph/base/limits.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/reals.hpp"
#include "graph/ops/resampling.hpp"

namespace stagewise {
namespace {

constexpr std::size_t roi_input = 1;
constexpr std::size_t sizes_input = 3;

std::vector<float> floats(const Call& call, std::size_t input) {
  return call.has(input) ? to_vector<float>(call.value(input)) : std::vector<float>();
}

std::vector<float> given_scales(const Call& call) {
  const auto* const attribute = call.attributes().find<std::vector<float>>("scales");
  return attribute != nullptr ? *attribute : floats(call, call.opset() < 11 ? 1 : 2);
}

void set_scale(ResizeAxis& axis, float scale, bool to_nearest) {
  const float exact = scale * static_cast<float>(axis.input);
  if (std::isnan(exact) || scale <= 0 || exact > static_cast<float>(limits::tensor_bytes)) {
    fail("a scale of {} is out of range", scale);
  }
  axis.scale = scale;
  if (axis.input != free_size && scale != 1) {
    axis.output = static_cast<std::int64_t>(to_nearest ? std::round(exact) : exact);
  }
}

void set_sizes(const Call& call, const Integers& sizes, const std::vector<ResizeAxis*>& axes) {
  std::vector<float> scales;
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    ResizeAxis& axis = *axes[entry];
    if (sizes[entry] < 0 || (axis.input == 0 && sizes[entry] > 0)) {
      fail("cannot resize shape {} to {}", to_string(call.shape(0)), list_to_string(sizes));
    }
    axis.output = sizes[entry];
    axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
    scales.push_back(axis.scale);
  }
  const std::string_view policy = call.attributes().choice(
      "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") {
    return;
  }
  const float scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizeAxis* const axis : axes) {
    axis->output = is_fixed(call.shape(0)) ? axis->input : free_size;
    if (axis->output != free_size) {
      set_scale(*axis, scale, true);
    }
  }
}

}  // namespace

std::vector<ResizeAxis> resize_axes(const Call& call) {
  std::vector<ResizeAxis> all;
  for (const std::int64_t size : call.shape(0)) {
    all.push_back({.input = size, .output = size});
  }
  std::vector<ResizeAxis*> named;
  const Axes every = memory_order(Layout::RowMajor, all.size());
  for (const std::int64_t axis : call.attributes().integers("axes", every)) {
    named.push_back(&all[normalise_axis(axis, call.rank(0))]);
  }

  const std::vector<float> scales = given_scales(call);
  const Integers sizes = call.integers(sizes_input);
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != named.size()) {
    fail("it needs either {0} scales or {0} sizes, but has {1} and {2}", named.size(),
         scales.size(), sizes.size());
  }
  for (std::size_t entry = 0; entry < scales.size(); ++entry) {
    set_scale(*named[entry], scales[entry], false);
  }
  if (!sizes.empty()) {
    set_sizes(call, sizes, named);
  }

  if (Resampler(call.operation()).crops()) {
    const std::vector<float> roi = floats(call, roi_input);
    if (roi.size() != 2 * named.size()) {
      fail("the region of interest needs {} numbers, but has {}", 2 * named.size(), roi.size());
    }
    for (std::size_t entry = 0; entry < named.size(); ++entry) {
      named[entry]->start = roi[entry];
      named[entry]->end = roi[named.size() + entry];
    }
  } else if (std::ranges::equal(all, all, {}, &ResizeAxis::input, &ResizeAxis::output)) {
    // As in ONNX Runtime, scales that are too near 1 to change any size change no element either.
    std::ranges::for_each(all, [](ResizeAxis& axis) { axis.scale = 1; });
  }
  return all;
}

namespace {

Shapes resize_shape(const Call& call) {
  if (!call.knows(1) || !call.knows(2) || !call.knows(3)) {
    return free_shape(call.rank(0));
  }
  Shape shape;
  for (const ResizeAxis& axis : resize_axes(call)) {
    if (axis.input != free_size && axis.output != free_size) {
      Resampler(call.operation()).check(axis);
    }
    shape.push_back(axis.output);
  }
  return {shape};
}

Tensor pick(const Tensor& input, std::int64_t axis, const std::vector<Sample>& samples,
            const Tensor& outside) {
  const Integers indices = mapped(samples, [&](const Sample& sample) {
    return sample.positions.empty() ? take_fill : sample.positions[0];
  });
  return take(input, axis, indices, converted(outside, input.type()));
}

Tensor blend(const Tensor& input, std::int64_t axis, const std::vector<Sample>& samples,
             const Tensor& outside) {
  const AxisSplit split(input.shape(), axis);
  const Reals values = reals_of(input);
  Shape shape = input.shape();
  shape[axis] = std::ssize(samples);
  Tensor result(ElementType::Float64, shape);
  double* line = result.values<double>().data();
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    for (const Sample& sample : samples) {
      if (sample.positions.empty()) {
        std::fill_n(line, split.inner, outside.values<float>()[0]);
      }
      for (std::size_t tap = 0; tap < sample.positions.size(); ++tap) {
        const double* const source =
            &values[(outer * split.extent + sample.positions[tap]) * split.inner];
        for (std::int64_t inner = 0; inner < split.inner; ++inner) {
          line[inner] += sample.weights[tap] * source[inner];
        }
      }
      line += split.inner;
    }
  }
  return result;
}

void evaluate_resize(const Call& call, Outputs outputs) {
  const Resampler resampler(call.operation());
  const Tensor outside =
      Tensor::of<float>({}, {call.attributes().number("extrapolation_value", 0)});
  const std::vector<ResizeAxis> axes = resize_axes(call);
  Tensor result = call.value(0);
  for (std::int64_t position = call.rank(0) - 1; position >= 0; --position) {
    const ResizeAxis& axis = axes[position];
    if (axis.scale != 1 || axis.start != 0 || axis.end != 1) {
      const auto resample = resampler.is_nearest() ? pick : blend;
      result = resample(result, position, resampler.samples(axis), outside);
    }
  }
  convert_elements(result, outputs[0]);
}

Types resize_type(const Call& call) {
  if (!Resampler(call.operation()).is_nearest()) {
    call.require_kind(0, NumberKind::Floating);
  }
  return first_type(call);
}

Operator resize_operator(std::string_view type, Arity inputs) {
  return {.type = type,
          .inputs = inputs,
          .types = resize_type,
          .shapes = resize_shape,
          .evaluate = evaluate_resize,
          .shaping_inputs = {1, 2, 3}};
}

}  // namespace

Operators resize_operators() {
  return {resize_operator("Resize", {1, 4}), resize_operator("Upsample", {1, 2})};
}

}  // namespace stagewise
