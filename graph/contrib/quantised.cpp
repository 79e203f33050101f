// Operators on bytes with a scale and a zero point.

#include "graph/contrib/expansion.hpp"

namespace stagewise {
namespace {

/// The inputs from `position` on are a tensor, its scale and its zero point.
OperandIndex dequantised(Expansion& to, std::size_t position) {
  return to.add("DequantizeLinear",
                {to.input(position), to.input(position + 1), to.optional(position + 2)});
}

/// By the scale at `position` and the zero point after it, to the type of `like`.
OperandIndex requantised(Expansion& to, OperandIndex value, std::size_t position,
                         OperandIndex like) {
  const OperandIndex zero = to.optional(position + 1);
  return to.add("QuantizeLinear",
                {value, to.input(position), zero ? zero : to.scalar(0, to.fact(like).type)});
}

auto unary(std::string type) {
  return [type = std::move(type)](Expansion& to) {
    if (to.attributes().flag("channels_last")) {
      fail("channels_last is not supported; the ort backend may run it");
    }
    return requantised(to, to.add(type, {dequantised(to, 0)}, to.attributes()), 3, to.input(0));
  };
}

auto binary(std::string type) {
  return [type = std::move(type)](Expansion& to) {
    return requantised(to, to.add(type, {dequantised(to, 0), dequantised(to, 3)}), 6, to.input(0));
  };
}

OperandIndex concat(Expansion& to) {
  std::vector<OperandIndex> parts;
  for (std::size_t position = 2; position < to.input_count(); position += 3) {
    parts.push_back(dequantised(to, position));
  }
  return requantised(to, to.add("Concat", parts, to.attributes()), 0, to.input(2));
}

OperandIndex gemm(Expansion& to) {
  const auto factor = [&](std::size_t position, const char* flag) {
    return to.attributes().flag(flag) ? to.add("Transpose", {to.input(position)})
                                      : to.input(position);
  };
  const OperandIndex sums =
      to.add("MatMulInteger", {factor(0, "transA"), factor(3, "transB"), to.input(2), to.input(5)});
  const OperandIndex scale =
      to.times(to.add("Mul", {to.input(1), to.input(4)}), to.attributes().number("alpha", 1));
  OperandIndex value = to.add("Mul", {to.cast(sums, ElementType::Float32), scale});
  if (const OperandIndex bias = to.optional(6)) {
    value = to.plus(value, to.add("Mul", {to.cast(bias, ElementType::Float32), scale}));
  }
  return to.optional(7) ? requantised(to, value, 7, to.input(0)) : value;
}

OperandIndex integer_to_float(Expansion& to) {
  return to.plus(scaled_integer_product(to, to.input(0), to.input(2), to.optional(4), to.input(1),
                                        to.input(3), to.optional(5)),
                 to.optional(6));
}

OperandIndex dynamic_product(Expansion& to) {
  const std::vector<OperandIndex> left =
      to.add_with_outputs(3, "DynamicQuantizeLinear", {to.input(0)});
  return to.plus(scaled_integer_product(to, left[0], left[1], left[2], to.input(1), to.input(2),
                                        to.optional(3)),
                 to.optional(4));
}

}  // namespace

OperandIndex scaled_integer_product(Expansion& to, OperandIndex levels, OperandIndex scale,
                                    OperandIndex zero, OperandIndex weights,
                                    OperandIndex weights_scale, OperandIndex weights_zero) {
  const OperandIndex both = to.add("Mul", {scale, weights_scale});
  const OperandIndex sums = to.add("MatMulInteger", {levels, weights, zero, weights_zero});
  return to.add("Mul", {to.cast(sums, to.fact(both).type), both});
}

Expansions quantised_expansions() {
  return {{"QLinearAdd", binary("Add")},
          {"QLinearMul", binary("Mul")},
          {"QLinearSigmoid", unary("Sigmoid")},
          {"QLinearLeakyRelu", unary("LeakyRelu")},
          {"QLinearAveragePool", unary("AveragePool")},
          {"QLinearGlobalAveragePool", unary("GlobalAveragePool")},
          {"QLinearConcat", concat},
          {"QGemm", gemm},
          {"MatMulIntegerToFloat", integer_to_float},
          {"DynamicQuantizeMatMul", dynamic_product}};
}

}  // namespace stagewise
