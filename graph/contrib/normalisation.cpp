// Layer and group normalisation, with a residual or with embeddings before it.

#include "graph/contrib/expansion.hpp"

namespace stagewise {
namespace {

Attributes with_epsilon(const Expansion& to) {
  return {{"epsilon", to.attributes().number("epsilon", 1e-12F)}};
}

/// The bias is added first, so that it can be fused into the product before it.
OperandIndex sum_with_skip(Expansion& to, OperandIndex bias) {
  const OperandIndex sum = to.plus(to.plus(to.input(0), bias), to.input(1));
  to.give(3, sum);
  return sum;
}

OperandIndex skip_layer_norm(Expansion& to) {
  const auto results = to.add_with_outputs(
      to.wants(1) || to.wants(2) ? 3 : 1, "LayerNormalization",
      {sum_with_skip(to, to.optional(4)), to.input(2), to.optional(3)}, with_epsilon(to));
  for (std::size_t output = 1; output < results.size(); ++output) {
    to.give(output, results[output]);
  }
  return results[0];
}

/// It takes no mean away, so its output for that is zeros.
OperandIndex skip_rms_norm(Expansion& to) {
  const OperandIndex sum = sum_with_skip(to, to.optional(3));
  if (to.wants(1) || to.wants(2)) {
    const OperandIndex wide = to.cast(sum, ElementType::Float32);
    const OperandIndex power = to.add("ReduceMean", {to.add("Mul", {wide, wide}), to.list({-1})});
    const OperandIndex epsilon = to.number(with_epsilon(to).number("epsilon", 0));
    to.give(1, to.add("ConstantOfShape", {to.add("Shape", {power})}));
    to.give(2, to.add("Reciprocal", {to.add("Sqrt", {to.plus(power, epsilon)})}));
  }
  return to.add("RMSNormalization", {sum, to.input(2)}, with_epsilon(to));
}

OperandIndex rms_norm(Expansion& to) {
  return to.add("RMSNormalization", {to.input(0), to.input(1)}, to.attributes());
}

OperandIndex group_norm_of(Expansion& to, OperandIndex image) {
  return with_channels_first(
      to, image, to.attributes().flag("channels_last", true), [&](OperandIndex first) {
        const ElementType type = to.fact(first).type;
        const OperandIndex normal = to.add(
            "GroupNormalization", {first, to.cast(to.input(1), type), to.cast(to.input(2), type)},
            {{"num_groups", to.attributes().required<std::int64_t>("groups")},
             {"epsilon", to.attributes().number("epsilon", 1e-5F)}});
        return to.attributes().flag("activation")
                   ? to.add("Mul", {normal, to.add("Sigmoid", {normal})})
                   : normal;
      });
}

/// What is skipped may have one number for each channel of each image.
OperandIndex skip_group_norm(Expansion& to) {
  if (!to.attributes().flag("channels_last", true)) {
    fail("only channels_last is supported");
  }
  const OperandIndex skip = to.shape(to.input(3)).size() == 2
                                ? to.add("Unsqueeze", {to.input(3), to.list({1, 2})})
                                : to.input(3);
  const OperandIndex sum = to.plus(to.plus(to.input(0), to.optional(4)), skip);
  to.give(1, sum);
  return group_norm_of(to, sum);
}

/// For each row, how many tokens its mask keeps; 0 without a mask.
OperandIndex kept_tokens(Expansion& to) {
  const OperandIndex mask = to.optional(7);
  const OperandIndex kept =
      mask ? to.cast(to.add("Equal", {mask, to.scalar(1, ElementType::Int32)}), ElementType::Int32)
           : to.times(to.input(0), 0);
  return to.add("ReduceSum", {kept, to.list({1})}, {{"keepdims", std::int64_t{0}}});
}

/// In the quantised form, inputs 2 to 6 have their scales from 8 on and their zero points from 13.
OperandIndex embed_layer_norm(Expansion& to, bool is_quantised) {
  const auto numbers = [&](std::size_t position, OperandIndex rows = {}) {
    const OperandIndex value =
        rows ? to.add("Gather", {to.input(position), rows}) : to.input(position);
    return is_quantised ? to.add("DequantizeLinear",
                                 {value, to.input(position + 6), to.input(position + 11)})
                        : value;
  };
  OperandIndex positions = is_quantised ? OperandIndex() : to.optional(8);
  if (!positions) {
    positions = to.count_to(to.size(to.input(0), 1));
  }
  OperandIndex sum = to.add("Add", {numbers(2, to.input(0)), numbers(3, positions)});
  if (to.optional(1)) {
    sum = to.plus(sum, numbers(4, to.input(1)));
  }
  if (to.wants(1)) {
    to.give(1, kept_tokens(to));
  }
  to.give(2, sum);
  return to.add("LayerNormalization", {sum, numbers(5), numbers(6)}, with_epsilon(to));
}

}  // namespace

Expansions normalisation_expansions() {
  return {{"SkipLayerNormalization", skip_layer_norm},
          {"SkipSimplifiedLayerNormalization", skip_rms_norm},
          {"SimplifiedLayerNormalization", rms_norm},
          {"GroupNorm", [](Expansion& to) { return group_norm_of(to, to.input(0)); }},
          {"SkipGroupNorm", skip_group_norm},
          {"EmbedLayerNormalization", [](Expansion& to) { return embed_layer_norm(to, false); }},
          {"QEmbedLayerNormalization", [](Expansion& to) { return embed_layer_norm(to, true); }}};
}

}  // namespace stagewise
