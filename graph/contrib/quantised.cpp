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
    const Attributes own = to.attributes().without({"channels_last"});
    return with_channels_first(
        to, to.input(0), to.attributes().flag("channels_last"), [&](OperandIndex bytes) {
          const OperandIndex floats =
              to.add("DequantizeLinear", {bytes, to.input(1), to.optional(2)});
          return requantised(to, to.add(type, {floats}, own), 3, bytes);
        });
  };
}

auto binary(std::string type) {
  return [type = std::move(type)](Expansion& to) {
    return requantised(to, to.add(type, {dequantised(to, 0), dequantised(to, 3)}), 6, to.input(0));
  };
}

/// Before opset 13, all axes from its own on count as one.
OperandIndex quantised_softmax(Expansion& to) {
  const Attributes axis{{"axis", to.attributes().integer("axis", -1)}};
  const OperandIndex scores = dequantised(to, 0);
  const OperandIndex shares =
      to.attributes().required<std::int64_t>("opset") >= 13
          ? to.add("Softmax", {scores}, axis)
          : to.add("Reshape", {to.add("Softmax", {to.add("Flatten", {scores}, axis)}),
                               to.add("Shape", {scores})});
  return requantised(to, shares, 3, to.input(0));
}

OperandIndex quantised_mean(Expansion& to) {
  const OperandIndex mean =
      to.add("ReduceMean", {dequantised(to, 0), to.list(to.attributes().integers("axes"))},
             to.attributes().without({"axes"}));
  return requantised(to, mean, 3, to.input(0));
}

OperandIndex quantised_where(Expansion& to) {
  return requantised(to, to.add("Where", {to.input(0), dequantised(to, 1), dequantised(to, 4)}), 7,
                     to.input(1));
}

/// The standard's operator of the same name, which may have come later or lack `channels_last`.
auto standard(std::string type) {
  return [type = std::move(type)](Expansion& to) {
    return with_channels_first(
        to, to.input(0), to.attributes().flag("channels_last"), [&](OperandIndex first) {
          std::vector inputs{first};
          while (inputs.size() < to.input_count()) {
            inputs.push_back(to.optional(inputs.size()));
          }
          return to.add(type, inputs, to.attributes().without({"channels_last"}));
        });
  };
}

/// Its weights are [directions, depth, columns], with a scale for each direction or each column.
OperandIndex quantised_lstm(Expansion& to) {
  const auto weights = [&](std::size_t levels, std::size_t scales) {
    const auto per_column = [&](std::size_t input) {
      return to.add("Reshape",
                    {to.cast(to.input(input), ElementType::Float32), to.list({0, 1, -1})});
    };
    const OperandIndex steps =
        to.add("Sub", {to.cast(to.input(levels), ElementType::Float32), per_column(scales + 1)});
    return to.add("Transpose", {to.add("Mul", {steps, per_column(scales)})},
                  {{"perm", Integers{0, 2, 1}}});
  };
  const OperandIndex rounded =
      to.add("DequantizeLinear", to.add_with_outputs(3, "DynamicQuantizeLinear", {to.input(0)}));
  const std::vector<OperandIndex> outputs =
      to.add_with_outputs(3, "stagewise.RoundedLSTM",
                          {rounded, weights(1, 8), weights(2, 10), to.optional(3), to.optional(4),
                           to.optional(5), to.optional(6), to.optional(7)},
                          to.attributes());
  to.give(1, outputs[1]);
  to.give(2, outputs[2]);
  return outputs[0];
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
          {"QLinearSoftmax", quantised_softmax},
          {"QLinearReduceMean", quantised_mean},
          {"QLinearWhere", quantised_where},
          {"QLinearConv", standard("QLinearConv")},
          {"QuantizeLinear", standard("QuantizeLinear")},
          {"DequantizeLinear", standard("DequantizeLinear")},
          {"DynamicQuantizeLSTM", quantised_lstm},
          {"QGemm", gemm},
          {"MatMulIntegerToFloat", integer_to_float},
          {"DynamicQuantizeMatMul", dynamic_product}};
}

}  // namespace stagewise
