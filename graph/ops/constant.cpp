// Operators that make a tensor out of attributes, a few numbers or another tensor's shape.

#include <algorithm>
#include <cmath>

#include "graph/base/limits.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/operator.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

Tensor constant_value(const Call& call) {
  const Attributes& attributes = call.attributes();
  if (const auto* const tensor = attributes.find<Tensor>("value")) {
    return *tensor;
  }
  if (const auto* const number = attributes.find<float>("value_float")) {
    return Tensor::of<float>({}, {*number});
  }
  if (const auto* const number = attributes.find<std::int64_t>("value_int")) {
    return Tensor::of<std::int64_t>({}, {*number});
  }
  if (const auto* const numbers = attributes.find<std::vector<float>>("value_floats")) {
    return Tensor::of({std::ssize(*numbers)}, *numbers);
  }
  if (const auto* const numbers = attributes.find<Integers>("value_ints")) {
    return Tensor::of({std::ssize(*numbers)}, *numbers);
  }
  if (const auto* const text = attributes.find<std::string>("value_string")) {
    return string_tensor({}, {*text});
  }
  const auto& texts = attributes.required<std::vector<std::string>>("value_strings");
  return string_tensor({std::ssize(texts)}, texts);
}

Tensor fill_value(const Call& call) {
  const auto* const value = call.attributes().find<Tensor>("value");
  if (value != nullptr && value->size() != 1) {
    fail("the fill value must hold one element, but has shape {}", to_string(value->shape()));
  }
  return value != nullptr ? *value : Tensor(ElementType::Float32, {});
}

Shapes filled_shape(const Call& call) {
  if (!call.knows(0)) {
    return free_shape(element_count(call.shape(0)));
  }
  const Shape shape = call.integers(0);
  checked_byte_count(fill_value(call).type(), shape);
  return {shape};
}

void evaluate_fill(const Call& call, Outputs outputs) {
  gather_strided(fill_value(call), 0, Strides(outputs[0].shape().size(), 0), outputs[0]);
}

double range_length(std::int64_t start, std::int64_t limit, std::int64_t step) {
  if (step == 0) {
    fail("the step is 0");
  }
  // Long doubles hold every 64-bit integer.
  const auto distance = static_cast<long double>(limit) - static_cast<long double>(start);
  return static_cast<double>(std::ceil(distance / static_cast<long double>(step)));
}

Shapes range_shape(const Call& call) {
  if (!call.knows(0) || !call.knows(1) || !call.knows(2)) {
    return free_shape(1);
  }
  const auto real = [&](std::size_t input) { return to_vector<double>(call.scalar(input))[0]; };
  const auto whole = [&](std::size_t input) {
    return to_vector<std::int64_t>(call.scalar(input))[0];
  };
  // For floats the quotient is rounded to double before the ceiling, as NumPy does.
  const double length = kind_of(call.type(0)) == NumberKind::Floating && real(2) != 0
                            ? std::ceil((real(1) - real(0)) / real(2))
                            : range_length(whole(0), whole(1), whole(2));
  if (!(length <= static_cast<double>(limits::tensor_bytes))) {
    fail("a range from {} to {} by {} is too large", real(0), real(1), real(2));
  }
  return {Shape{static_cast<std::int64_t>(std::max(length, 0.0))}};
}

void evaluate_range(const Call& call, Outputs outputs) {
  visit_type(call.type(0), [&]<typename T>() {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
    const auto start = to_vector<Wide>(call.value(0))[0];
    const auto step = to_vector<Wide>(call.value(2))[0];
    Wide position = 0;
    for (T& value : outputs[0].values<T>()) {
      value = convert_number<T>(Plus()(start, Times()(position++, step)));
    }
  });
}

Sizes selected_sizes(const Call& call) {
  const std::int64_t rank = call.rank(0);
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t axis = call.attributes().integer(name, fallback);
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = bound("start", 0);
  return Sizes(call.shape(0)).subspan(start, std::max(bound("end", rank), start) - start);
}

void evaluate_shape(const Call& call, Outputs outputs) {
  std::ranges::copy(selected_sizes(call), outputs[0].values<std::int64_t>().begin());
}

void evaluate_size(const Call& call, Outputs outputs) {
  outputs[0].values<std::int64_t>()[0] = element_count(call.shape(0));
}

}  // namespace

Operators constant_operators() {
  return {
      {.type = "Constant",
       .inputs = {0},
       .types = [](const Call& call) { return Types{constant_value(call).type()}; },
       .shapes = [](const Call& call) { return Shapes{constant_value(call).shape()}; },
       .evaluate = [](const Call& call, Outputs out) { out[0] = constant_value(call).clone(); }},
      {.type = "ConstantOfShape",
       .types = [](const Call& call) { return Types{fill_value(call).type()}; },
       .shapes = filled_shape,
       .evaluate = evaluate_fill,
       .shaping_inputs = {0}},
      {.type = "Range",
       .inputs = {3},
       .shapes = range_shape,
       .evaluate = evaluate_range,
       .shaping_inputs = {0, 1, 2}},
      {.type = "Shape",
       .types = index_type,
       .shapes = [](const Call& call) { return Shapes{Shape{std::ssize(selected_sizes(call))}}; },
       .evaluate = evaluate_shape,
       .data_use = DataUse::ShapeOnly},
      {.type = "Size",
       .types = index_type,
       .shapes = [](const Call&) { return Shapes{Shape()}; },
       .evaluate = evaluate_size,
       .data_use = DataUse::ShapeOnly},
  };
}

}  // namespace stagewise
