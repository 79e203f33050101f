// Linear quantisation, and products of quantised numbers. Those are exact in double precision.

#include "graph/ops/quantisation.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "graph/ops/reals.hpp"
#include "graph/ops/registry.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

/// A scale or a zero point with an element for each of `shape`, from one for the whole tensor, for
/// each slice along `axis`, or for each block along it.
Reals spread(const Tensor& numbers, const Shape& shape, std::int64_t axis, std::int64_t block = 0) {
  const Reals given = reals_of(numbers);
  if (given.size() == 1) {
    return Reals(element_count(shape), given[0]);
  }
  axis = normalise_axis(axis, std::ssize(shape));
  const AxisSplit split(shape, axis);
  Shape expected{split.extent};
  if (block > 0) {
    expected = shape;
    expected[axis] = split.extent / block + (split.extent % block != 0 ? 1 : 0);
  }
  if (numbers.shape() != expected) {
    fail("a scale or a zero point has shape {}, but must have {}", to_string(numbers.shape()),
         to_string(expected));
  }
  Reals all(element_count(shape));
  for (std::int64_t place = 0; place < std::ssize(all); ++place) {
    const std::int64_t index = place / split.inner % split.extent;
    const std::int64_t outer = place / split.inner / split.extent;
    all[place] = given[block > 0 ? (outer * expected[axis] + index / block) * split.inner +
                                       place % split.inner
                                 : index];
  }
  return all;
}

/// The scale or the zero point of a QuantizeLinear or a DequantizeLinear.
Reals parameter(const Call& call, std::size_t input) {
  return call.has(input)
             ? spread(call.value(input), call.shape(0), call.attributes().integer("axis", 1),
                      call.attributes().integer("block_size", 0))
             : Reals(call.value(0).size());
}

/// Rounds halves to even, adds the zero points and saturates.
void store_quantised(Reals scaled, const Reals& zeros, Tensor& output) {
  for (std::size_t place = 0; place < scaled.size(); ++place) {
    scaled[place] = std::nearbyint(scaled[place]) + zeros[place];
  }
  store(std::move(scaled), output);
}

ElementType type_in(const Call& call, std::string_view attribute, ElementType fallback) {
  const std::int64_t code = call.attributes().integer(attribute, 0);
  return code != 0 ? element_type_from_code(code) : fallback;
}

Types quantised_type(const Call& call) {
  return {type_in(call, "output_dtype", call.has(2) ? call.type(2) : ElementType::UInt8)};
}

/// The quotient is rounded to the scale's precision first, which decides ties.
void evaluate_quantise(const Call& call, Outputs outputs) {
  Reals values = reals_of(call.value(0));
  std::ranges::transform(values, parameter(call, 1), values.begin(), std::divides<>());
  const bool is_real = kind_of(call.type(1)) == NumberKind::Floating;
  Tensor rounded = allocate_tensor(
      type_in(call, "precision", is_real ? call.type(1) : ElementType::Float64), call.shape(0));
  store(std::move(values), rounded);
  store_quantised(reals_of(rounded), parameter(call, 2), outputs[0]);
}

void evaluate_dequantise(const Call& call, Outputs outputs) {
  Reals values = reals_of(call.value(0));
  std::ranges::transform(values, parameter(call, 2), values.begin(), std::minus<>());
  std::ranges::transform(values, parameter(call, 1), values.begin(), std::multiplies<>());
  store(std::move(values), outputs[0]);
}

/// In float32 throughout, as it is defined.
void evaluate_dynamic(const Call& call, Outputs outputs) {
  const std::vector<float> values = to_vector<float>(call.value(0));
  float least = 0;
  float most = 0;
  for (const float value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  const float scale = most == least ? 1 : (most - least) / 255;
  const double zero = std::nearbyint(std::clamp(-least / scale, 0.0F, 255.0F));
  Reals scaled = mapped<double>(values, [=](float value) { return value / scale; });
  store_quantised(std::move(scaled), Reals(values.size(), zero), outputs[0]);
  for (std::size_t output = 1; output < outputs.size(); ++output) {
    store({output == 1 ? scale : zero}, outputs[output]);
  }
}

/// Where a quantised product has its two factors. The zero point is `zero` inputs after each.
struct Factors {
  std::string_view product;
  std::size_t left;
  std::size_t right;
  std::size_t zero;

  /// A factor's scale or zero point, shaped to broadcast against it: one number, or one for each
  /// row on the left, each column on the right or each filter.
  Tensor aligned(const Call& call, std::size_t factor, std::size_t input) const {
    const Tensor numbers = converted(call.value(input), ElementType::Float64);
    if (numbers.size() == 1 || numbers.shape().size() != 1) {
      return numbers.size() == 1 ? reshaped(numbers, {}) : numbers;
    }
    Shape shape(product == "Conv" ? call.rank(factor) : factor == left ? 2 : 1, 1);
    shape[0] = numbers.size();
    return reshaped(numbers, shape);
  }

  Tensor centred(const Call& call, std::size_t factor) const {
    Tensor values = converted(call.value(factor), ElementType::Float64);
    if (!call.has(factor + zero)) {
      return values;
    }
    const Tensor zeros = aligned(call, factor, factor + zero);
    if (!broadcasts_to(zeros.shape(), values.shape())) {
      fail("input {} has shape {}, which does not suit input {}", factor + zero,
           to_string(call.shape(factor + zero)), factor);
    }
    return evaluate_operator("Sub", {values, zeros});
  }

  Tensor multiply(const Call& call, const Tensor& bias = {}) const {
    std::vector<Tensor> inputs{centred(call, left), centred(call, right)};
    if (bias) {
      inputs.push_back(converted(bias, ElementType::Float64));
    }
    return evaluate_operator(std::string(product), inputs, call.attributes());
  }

  /// One of the product's own rules, for the two factors.
  template <typename Rule>
  auto rule_of_product(Rule Operator::*rule) const {
    return [*this, rule](const Call& call) {
      const Operation plain{
          .type = std::string(product), .opset = call.opset(), .attributes = call.attributes()};
      return (find_operator(plain)->*rule)(Call(plain, {&call.fact(left), &call.fact(right)}));
    };
  }
};

Operator integer_product(std::string_view type, std::string_view product) {
  const Factors factors{product, 0, 1, 2};
  return {.type = type,
          .inputs = {2, 4},
          .types = [](const Call&) { return Types{ElementType::Int32}; },
          .shapes = factors.rule_of_product(&Operator::shapes),
          .evaluate =
              [factors](const Call& call, Outputs outputs) {
                convert_elements(converted(factors.multiply(call), ElementType::Int64), outputs[0]);
              },
          .multiplies = factors.rule_of_product(&Operator::multiplies)};
}

/// The sums are scaled in float32, as other runtimes do, since that decides ties.
void evaluate_requantised(const Call& call, const Factors& factors, Tensor& output) {
  const auto scale_of = [&](std::size_t factor) {
    return converted(factors.aligned(call, factor, factor + 1), ElementType::Float32);
  };
  Tensor right = scale_of(factors.right);
  if (factors.product == "Conv" && right.size() != 1) {
    right = reshaped(right, Shape(right.shape().begin(), right.shape().end() - 1));
  }
  const Tensor scale =
      evaluate_operator("Div", {evaluate_operator("Mul", {scale_of(factors.left), right}),
                                converted(reshaped(call.scalar(6), {}), ElementType::Float32)});
  if (!broadcasts_to(scale.shape(), output.shape())) {
    fail("scales of shape {} do not suit the result", to_string(scale.shape()));
  }
  const Tensor sums = factors.multiply(call, call.has(8) ? call.value(8) : Tensor());
  store_quantised(
      reals_of(evaluate_operator("Mul", {converted(sums, ElementType::Float32), scale})),
      Reals(output.size(), reals_of(call.scalar(7))[0]), output);
}

Operator requantised_product(std::string_view type, std::string_view product) {
  const Factors factors{product, 0, 3, 2};
  return {
      .type = type,
      .inputs = {8, product == "Conv" ? 9U : 8U},
      .types = [](const Call& call) { return Types{call.type(7)}; },
      .shapes = factors.rule_of_product(&Operator::shapes),
      .evaluate = [factors](const Call& call,
                            Outputs outputs) { evaluate_requantised(call, factors, outputs[0]); },
      .multiplies = factors.rule_of_product(&Operator::multiplies)};
}

}  // namespace

std::optional<Quantisation> fixed_quantisation(const Call& call) {
  const bool quantises = call.operation().is("QuantizeLinear");
  if (!quantises && !call.operation().is("DequantizeLinear")) {
    return std::nullopt;
  }
  const ElementType level = quantises ? quantised_type(call)[0] : call.type(0);
  const ElementType real = quantises ? call.type(0) : type_in(call, "output_dtype", call.type(1));
  if (real != ElementType::Float32 || call.type(1) != real || !is_byte(level) ||
      call.value(1).size() != 1 ||
      (call.has(2) && (call.type(2) != level || call.value(2).size() != 1)) ||
      call.attributes().integer("precision", 0) > 1) {
    return std::nullopt;
  }
  const Quantisation found{call.value(1).values<float>()[0],
                           call.has(2) ? to_vector<std::int32_t>(call.value(2))[0] : 0,
                           level == ElementType::Int8};
  return found.scale > 1e-18F && found.scale < 1e18F ? std::optional(found) : std::nullopt;
}

Operators quantisation_operators() {
  return {
      {.type = "QuantizeLinear",
       .inputs = {2, 3},
       .types = quantised_type,
       .evaluate = evaluate_quantise},
      {.type = "DequantizeLinear",
       .inputs = {2, 3},
       .types = [](const Call& call) { return Types{type_in(call, "output_dtype", call.type(1))}; },
       .evaluate = evaluate_dequantise},
      {.type = "DynamicQuantizeLinear",
       .outputs = {1, 3},
       .types =
           [](const Call&) {
             return Types{ElementType::UInt8, ElementType::Float32, ElementType::UInt8};
           },
       .shapes =
           [](const Call& call) {
             return Shapes{call.shape(0), Shape()};
           },
       .evaluate = evaluate_dynamic},
      integer_product("ConvInteger", "Conv"),
      integer_product("MatMulInteger", "MatMul"),
      requantised_product("QLinearConv", "Conv"),
      requantised_product("QLinearMatMul", "MatMul"),
  };
}

}  // namespace stagewise
