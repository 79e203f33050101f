// Attention, QAttention and MultiHeadAttention.

#include <algorithm>
#include <array>

#include "graph/contrib/expansion.hpp"
#include "graph/tensor/shape.hpp"

namespace stagewise {
namespace {

/// Queries, keys and values, each [batch, tokens, heads * size] or [batch, heads, tokens, size].
using Projections = std::array<OperandIndex, 3>;
/// The keys and the values of earlier tokens, by heads. Both may be left out.
using Past = std::array<OperandIndex, 2>;
using Widths = std::array<std::int64_t, 3>;

/// Which keys count, as bools that broadcast to [batch, heads, queries, keys].
OperandIndex kept_keys(Expansion& to, OperandIndex mask, OperandIndex keys, OperandIndex past) {
  const std::size_t rank = to.shape(mask).size();
  if (rank == 2 || rank == 3) {
    const OperandIndex kept = to.add("Greater", {mask, to.scalar(0, ElementType::Int32)});
    return to.add("Unsqueeze", {kept, to.list(rank == 2 ? Integers{1, 2} : Integers{1})});
  }
  if (rank != 1) {
    fail("a mask with {} axes is not supported", rank);
  }
  // Each row's end, and then perhaps each row's start. Zeros stand in for starts that are left out.
  const auto index = [&](double value) { return to.scalar(value, ElementType::Int64); };
  const OperandIndex sizes = to.add("Shape", {keys});
  const OperandIndex rows = to.add("Gather", {sizes, to.list({0})});
  const OperandIndex lists = to.add(
      "Reshape",
      {to.cast(mask, ElementType::Int64),
       to.add("Concat", {to.list({-1}), rows, to.list({1, 1, 1})}, {{"axis", std::int64_t{0}}})});
  const OperandIndex padded =
      to.add("Concat", {lists, to.times(lists, 0)}, {{"axis", std::int64_t{0}}});
  // This fails for a mask with more than two lists, which means something else.
  const OperandIndex ends = to.add("Expand", {lists, to.list({2, 1, 1, 1, 1})});
  const OperandIndex places =
      to.count_to(to.plus(to.size(keys, -2), past ? to.size(past, 2) : past));
  return to.add("And", {to.add("Less", {places, to.add("Gather", {ends, index(0)})}),
                        to.add("GreaterOrEqual", {places, to.add("Gather", {padded, index(1)})})});
}

/// The result, and if `gives_present` the keys and the values of all tokens.
std::vector<OperandIndex> attend(Expansion& to, const Projections& parts, const Past& past,
                                 OperandIndex mask, OperandIndex bias, bool gives_present) {
  if (mask) {
    const ElementType type = to.fact(parts[0]).type;
    const OperandIndex dropped =
        to.scalar(to.attributes().number("mask_filter_value", -10'000), type);
    bias = to.plus(
        to.add("Where", {kept_keys(to, mask, parts[1], past[0]), to.scalar(0, type), dropped}),
        bias);
  }
  const auto heads = to.attributes().required<std::int64_t>("num_heads");
  Attributes attributes{{"q_num_heads", heads},
                        {"kv_num_heads", heads},
                        {"is_causal", to.attributes().integer("unidirectional", 0)}};
  if (const float scale = to.attributes().number("scale", 0); scale != 0) {
    attributes.set("scale", scale);
  }
  const bool is_by_heads = to.shape(parts[1]).size() == 4;
  std::vector<OperandIndex> results =
      to.add_with_outputs(gives_present ? 3 : 1, "Attention",
                          {is_by_heads ? split_heads(to, parts[0], heads) : parts[0], parts[1],
                           parts[2], bias, past[0], past[1]},
                          attributes);
  results[0] = is_by_heads ? join_heads(to, results[0]) : results[0];
  return results;
}

/// For the operators whose past and present hold both keys and values, along a first axis.
OperandIndex attend_stacked(Expansion& to, const Projections& parts, OperandIndex past,
                            OperandIndex mask, OperandIndex bias) {
  if (to.attributes().flag("past_present_share_buffer")) {
    fail("past_present_share_buffer is not supported; the ort backend may run it");
  }
  const auto half = [&](double which) {
    return past ? to.add("Gather", {past, to.scalar(which, ElementType::Int64)}) : past;
  };
  const std::vector<OperandIndex> results =
      attend(to, parts, {half(0), half(1)}, mask, bias, to.wants(1));
  if (to.wants(1)) {
    const auto stacked = [&](OperandIndex one) { return to.add("Unsqueeze", {one, to.list({0})}); };
    to.give(1, to.add("Concat", {stacked(results[1]), stacked(results[2])},
                      {{"axis", std::int64_t{0}}}));
  }
  return results[0];
}

/// One of the three parts that lie side by side on the last axis; left out if `whole` is.
OperandIndex part_of(Expansion& to, OperandIndex whole, const Widths& widths, std::size_t part) {
  const std::int64_t start = (part > 0 ? widths[0] : 0) + (part > 1 ? widths[1] : 0);
  if (whole &&
      (to.shape(whole).empty() || to.shape(whole).back() != widths[0] + widths[1] + widths[2])) {
    fail("its weights or its bias do not have the widths of the queries, keys and values");
  }
  return whole ? to.add("Slice",
                        {whole, to.list({start}), to.list({start + widths[part]}), to.list({-1})})
               : whole;
}

Widths widths_of(const Expansion& to, OperandIndex weights) {
  const std::int64_t third = to.shape(weights).size() == 2 ? to.shape(weights)[1] / 3 : 0;
  const Integers widths = to.attributes().integers("qkv_hidden_sizes", {third, third, third});
  const auto is_sound = [](std::int64_t width) {
    return width > 0 && width < std::int64_t{1} << 31;
  };
  if (widths.size() != 3 || !std::ranges::all_of(widths, is_sound)) {
    fail("it needs a matrix of weights, and three sizes above 0 in qkv_hidden_sizes");
  }
  if (to.attributes().flag("do_rotary")) {
    fail("do_rotary is not supported; the ort backend may run it");
  }
  return {widths[0], widths[1], widths[2]};
}

OperandIndex self_attention(Expansion& to) {
  const Widths widths = widths_of(to, to.input(1));
  Projections parts;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const OperandIndex product =
        to.add("MatMul", {to.input(0), part_of(to, to.input(1), widths, part)});
    parts[part] = to.plus(product, part_of(to, to.optional(2), widths, part));
  }
  return attend_stacked(to, parts, to.optional(4), to.optional(3), to.optional(5));
}

OperandIndex quantised_attention(Expansion& to) {
  const Widths widths = widths_of(to, to.input(1));
  const OperandIndex all =
      to.plus(scaled_integer_product(to, to.input(0), to.input(3), to.optional(6), to.input(1),
                                     to.input(4), to.optional(7)),
              to.input(2));
  return attend_stacked(
      to, {part_of(to, all, widths, 0), part_of(to, all, widths, 1), part_of(to, all, widths, 2)},
      to.optional(8), to.optional(5), {});
}

/// From an input that has several parts as [batch, tokens, heads, part, size].
OperandIndex unpacked_part(Expansion& to, OperandIndex packed, double part) {
  const OperandIndex own =
      to.add("Gather", {packed, to.scalar(part, ElementType::Int64)}, {{"axis", std::int64_t{3}}});
  return to.add("Reshape", {own, to.list({0, 0, -1})});
}

OperandIndex multi_head_attention(Expansion& to) {
  to.refuse_input(8, "past_sequence_length");
  to.refuse_input(9, "cache_indirection");
  Projections parts{to.input(0), to.optional(1), to.optional(2)};
  if (!parts[1]) {
    parts = {unpacked_part(to, parts[0], 0), unpacked_part(to, parts[0], 1),
             unpacked_part(to, parts[0], 2)};
  } else if (!parts[2]) {
    parts = {parts[0], unpacked_part(to, parts[1], 0), unpacked_part(to, parts[1], 1)};
  }
  if (const OperandIndex bias = to.optional(3)) {
    const std::int64_t total = element_count(to.shape(bias));
    // Keys and values that come by heads have their biases already.
    const std::size_t biased = to.shape(parts[1]).size() == 4 ? 1 : 3;
    const std::int64_t stated = to.shape(parts[0]).empty() ? free_size : to.shape(parts[0]).back();
    const std::int64_t width = stated != free_size ? stated : total / 3;
    for (std::size_t part = 0; part < biased; ++part) {
      parts[part] =
          to.plus(parts[part], part_of(to, bias, {width, width, total - 2 * width}, part));
    }
  }
  const bool gives_present = to.wants(1) || to.wants(2);
  const auto results = attend(to, parts, {to.optional(6), to.optional(7)}, to.optional(4),
                              to.optional(5), gives_present);
  for (std::size_t output = 1; output < results.size(); ++output) {
    to.give(output, results[output]);
  }
  return results[0];
}

}  // namespace

Expansions attention_expansions() {
  return {{"Attention", self_attention},
          {"MultiHeadAttention", multi_head_attention},
          {"QAttention", quantised_attention}};
}

}  // namespace stagewise
