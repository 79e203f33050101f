// Activations, and products with something fused into them.

#include <algorithm>

#include "graph/contrib/expansion.hpp"
#include "graph/tensor/layout.hpp"

namespace stagewise {
namespace {

OperandIndex gelu(Expansion& to, const std::string& approximation) {
  return to.add("Gelu", {to.plus(to.input(0), to.optional(1))}, {{"approximate", approximation}});
}

OperandIndex quick_gelu(Expansion& to) {
  const OperandIndex scaled = to.times(to.input(0), to.attributes().number("alpha", 1.702F));
  return to.add("Mul", {to.input(0), to.add("Sigmoid", {scaled})});
}

/// By the "activation" attribute, whose numbers are `parameters`.
OperandIndex activated(Expansion& to, OperandIndex value, const std::vector<float>& parameters) {
  const std::string type(to.attributes().choice(
      "activation", {"", "Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish",
                     "LeakyRelu", "Elu", "ThresholdedRelu", "HardSigmoid", "Clip"}));
  const std::size_t needed = type == "HardSigmoid" || type == "Clip" ? 2
                             : type == "LeakyRelu" || type == "Elu" || type == "ThresholdedRelu"
                                 ? 1
                                 : 0;
  if (parameters.size() < needed) {
    fail("its activation {} needs {} parameters", type, needed);
  }
  if (type == "Clip") {
    const ElementType number = to.fact(value).type;
    return to.add(type,
                  {value, to.scalar(parameters[0], number), to.scalar(parameters[1], number)});
  }
  Attributes attributes;
  for (std::size_t parameter = 0; parameter < needed; ++parameter) {
    attributes.set(parameter == 0 ? "alpha" : "beta", parameters[parameter]);
  }
  return type.empty() ? value : to.add(type, {value}, attributes);
}

OperandIndex fused_conv(Expansion& to) {
  const OperandIndex sums = to.add("Conv", {to.input(0), to.input(1), to.optional(2)},
                                   to.attributes().without({"activation", "activation_params"}));
  const auto* const parameters = to.attributes().find<std::vector<float>>("activation_params");
  return activated(to, to.plus(sums, to.optional(3)),
                   parameters != nullptr ? *parameters : std::vector<float>());
}

OperandIndex fused_gemm(Expansion& to) {
  std::vector<float> parameters;
  for (const char* const name : {"activation_alpha", "activation_beta"}) {
    if (to.attributes().has(name)) {
      parameters.push_back(to.attributes().required<float>(name));
    }
  }
  const Attributes own = to.attributes().without(
      {"activation", "activation_alpha", "activation_beta", "activation_gamma"});
  return activated(to, to.add("Gemm", {to.input(0), to.input(1), to.optional(2)}, own), parameters);
}

/// Its filters have their channels last too.
OperandIndex channels_last_conv(Expansion& to) {
  return with_channels_first(to, to.input(0), true, [&](OperandIndex image) {
    Axes order =
        memory_order(Layout::RowMajor, std::max<std::size_t>(to.shape(to.input(1)).size(), 2));
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return to.add("Conv",
                  {image, to.add("Transpose", {to.input(1)}, {{"perm", order}}), to.optional(2)},
                  to.attributes());
  });
}

/// The first half of the last axis, times the GELU of the second.
OperandIndex split_gelu(Expansion& to) {
  const auto halves =
      to.add_with_outputs(2, "Split", {to.plus(to.input(0), to.input(1))},
                          {{"axis", std::int64_t{-1}}, {"num_outputs", std::int64_t{2}}});
  return to.add("Mul", {halves[0], to.add("Gelu", {halves[1]})});
}

/// `side` is "A" or "B". A factor with one axis is never transposed.
OperandIndex transposed_factor(Expansion& to, OperandIndex factor, const std::string& side) {
  const bool moves_batch = to.attributes().flag("transBatch" + side);
  const bool swaps = to.attributes().flag("trans" + side);
  if ((!moves_batch && !swaps) || to.shape(factor).size() < 2) {
    return factor;
  }
  Axes axes = memory_order(Layout::RowMajor, to.shape(factor).size());
  if (moves_batch) {
    std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  }
  if (swaps) {
    std::iter_swap(axes.end() - 2, axes.end() - 1);
  }
  return to.add("Transpose", {factor}, {{"perm", axes}});
}

OperandIndex fused_matmul(Expansion& to) {
  const OperandIndex product = to.add(
      "MatMul", {transposed_factor(to, to.input(0), "A"), transposed_factor(to, to.input(1), "B")});
  return to.times(product, to.attributes().number("alpha", 1));
}

}  // namespace

Expansions fused_expansions() {
  return {{"Gelu", [](Expansion& to) { return gelu(to, "none"); }},
          {"BiasGelu", [](Expansion& to) { return gelu(to, "none"); }},
          {"FastGelu", [](Expansion& to) { return gelu(to, "tanh"); }},
          {"QuickGelu", quick_gelu},
          {"BiasSplitGelu", split_gelu},
          {"BiasAdd",
           [](Expansion& to) { return to.plus(to.plus(to.input(0), to.input(1)), to.input(2)); }},
          {"NhwcConv", channels_last_conv},
          {"FusedConv", fused_conv},
          {"FusedGemm", fused_gemm},
          {"FusedMatMul", fused_matmul}};
}

}  // namespace stagewise
