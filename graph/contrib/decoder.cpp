// The attention of language models: GroupQueryAttention and RotaryEmbedding.

#include <array>

#include "graph/contrib/expansion.hpp"

namespace stagewise {
namespace {

OperandIndex rotary_embedding(Expansion& to) {
  const Attributes& given = to.attributes();
  if (given.flag("is_packed_batching")) {
    fail("is_packed_batching is not supported; the ort backend may run it");
  }
  const Shape shape = to.shape(to.input(0));
  OperandIndex positions = to.input(1);
  // One number is the position of the first token.
  if (to.shape(positions).size() < 2) {
    const OperandIndex steps = to.count_to(to.size(to.input(0), shape.size() == 4 ? 2 : 1));
    positions = to.add("Unsqueeze",
                       {to.plus(steps, to.add("Reshape", {positions, to.list({})})), to.list({0})});
  }
  Attributes own = given.without({"scale", "is_packed_batching"});
  // Without a number of heads, each is as wide as the angles make it.
  const Shape angles = to.shape(to.input(2));
  const std::int64_t head_size = angles.empty() ? 0 : 2 * angles.back();
  if (own.integer("num_heads", 0) <= 0 && shape.size() == 3 && head_size > 0 &&
      shape.back() % head_size == 0) {
    own.set("num_heads", shape.back() / head_size);
  }
  if (shape.size() == 4 || own.integer("num_heads", 0) > 0) {
    return to.add("RotaryEmbedding", {to.input(0), to.input(2), to.input(3), positions}, own);
  }
  const OperandIndex heads = to.add("Reshape", {to.input(0), to.list({0, 0, -1, head_size})});
  return join_heads(to, to.add("RotaryEmbedding",
                               {to.add("Transpose", {heads}, {{"perm", Integers{0, 2, 1, 3}}}),
                                to.input(2), to.input(3), positions},
                               own));
}

/// Each row of a batch has `seqlens_k + 1` tokens, counting the past's. They lie at the start of a
/// cache that is as long as the past or as `total_sequence_length`, whichever is the longer.
class GroupedAttention {
 public:
  explicit GroupedAttention(Expansion& to)
      : to_(to),
        heads_(to.attributes().required<std::int64_t>("num_heads")),
        shared_heads_(to.attributes().required<std::int64_t>("kv_num_heads")),
        steps_(to.size(to.input(0), 1)),
        total_(to.add("Reshape", {to.cast(to.input(6), ElementType::Int64), to.list({})})),
        counts_(to.add("Reshape", {to.plus(to.cast(to.input(5), ElementType::Int64), whole(1)),
                                   to.list({-1, 1})})),
        // A first prompt starts at 0 in every row, and is padded at its end.
        starts_(to.add("Mul", {to.add("Sub", {counts_, steps_}),
                               to.cast(to.add("Less", {steps_, total_}), ElementType::Int64)})),
        places_(to.plus(starts_, to.count_to(steps_))) {
    if (heads_ < 1 || shared_heads_ < 1 || heads_ > 1 << 20 || heads_ % shared_heads_ != 0) {
      fail("num_heads must be a multiple of kv_num_heads");
    }
    for (const auto& [position, name] : {std::pair(12, "k_scale"),
                                         {13, "v_scale"},
                                         {14, "q_norm_weight"},
                                         {15, "k_norm_weight"},
                                         {16, "query_seqlens"}}) {
      to.refuse_input(position, name);
    }
    if (!to.attributes().flag("causal", true) || to.attributes().flag("sliding_window_cache")) {
      fail("only causal attention over a whole cache is supported; the ort backend may run it");
    }
  }

  OperandIndex expand() {
    const auto [queries, keys, values] = by_heads();
    OperandIndex all_keys = cached(to_.optional(3), rotated(keys));
    OperandIndex all_values = cached(to_.optional(4), values);
    to_.give(1, all_keys);
    to_.give(2, all_values);
    OperandIndex mask = mask_for(all_keys);
    if (to_.optional(11) || to_.attributes().integer("smooth_softmax", -1) == 1) {
      // A sink is one more key, with a value of zeros and a fixed score.
      all_keys = padded(all_keys, whole(1));
      all_values = padded(all_values, whole(1));
      mask = with_sink(mask);
    }
    Attributes own{{"softcap", to_.attributes().number("softcap", 0)}};
    if (const float scale = to_.attributes().number("scale", 0); scale != 0) {
      own.set("scale", scale);
    }
    return join_heads(to_,
                      to_.add("Attention", {rotated(queries), all_keys, all_values, mask}, own));
  }

 private:
  OperandIndex whole(double value) const { return to_.scalar(value, ElementType::Int64); }
  OperandIndex real(double value) const { return to_.scalar(value, to_.fact(to_.input(0)).type); }

  /// Without keys, the first input has the queries, the keys and the values side by side.
  std::array<OperandIndex, 3> by_heads() const {
    if (to_.optional(1)) {
      return {split_heads(to_, to_.input(0), heads_), split_heads(to_, to_.input(1), shared_heads_),
              split_heads(to_, to_.input(2), shared_heads_)};
    }
    const auto parts =
        to_.add_with_outputs(3, "Split",
                             {split_heads(to_, to_.input(0), heads_ + 2 * shared_heads_),
                              to_.list({heads_, shared_heads_, shared_heads_})},
                             {{"axis", std::int64_t{1}}});
    return {parts[0], parts[1], parts[2]};
  }

  OperandIndex rotated(OperandIndex heads) const {
    if (!to_.attributes().flag("do_rotary")) {
      return heads;
    }
    const Shape angles = to_.shape(to_.input(7));
    return to_.add("RotaryEmbedding",
                   {heads, to_.input(7), to_.input(8), to_.optional(9) ? to_.input(9) : places_},
                   {{"interleaved", to_.attributes().integer("rotary_interleaved", 0)},
                    {"rotary_embedding_dim", angles.empty() ? 0 : 2 * angles.back()}});
  }

  /// With that many more tokens, of zeros.
  OperandIndex padded(OperandIndex cache, OperandIndex more) const {
    return to_.add("Pad", {cache, to_.add("Mul", {to_.list({0, 0, 0, 0, 0, 0, 1, 0}), more})});
  }

  OperandIndex cached(OperandIndex past, OperandIndex fresh) const {
    if (!past) {
      return fresh;
    }
    const OperandIndex room =
        to_.add("Max", {to_.add("Sub", {total_, to_.size(past, 2)}), whole(0)});
    return to_.add("TensorScatter",
                   {padded(past, room), fresh, to_.add("Reshape", {starts_, to_.list({-1})})});
  }

  /// What is added to the scores, as [batch, heads or 1, queries, keys].
  OperandIndex mask_for(OperandIndex keys) const {
    const OperandIndex length = to_.size(keys, 2);
    const OperandIndex numbers = to_.count_to(length);
    const auto for_rows = [&](OperandIndex each) {
      return to_.add("Unsqueeze", {each, to_.list({1, 3})});
    };
    OperandIndex is_seen = to_.add(
        "Less", {numbers, for_rows(to_.add("Min", {to_.plus(places_, whole(1)), counts_}))});
    if (const std::int64_t window = to_.attributes().integer("local_window_size", -1);
        window >= 0) {
      const OperandIndex before = to_.add("Sub", {places_, whole(static_cast<double>(window))});
      is_seen = to_.add("And", {is_seen, to_.add("Greater", {numbers, for_rows(before)})});
    }
    OperandIndex bias = real(0);
    if (to_.optional(10)) {
      const OperandIndex more = to_.add("Sub", {length, to_.size(to_.input(10), 3)});
      bias = to_.add("Pad",
                     {to_.input(10), to_.add("Mul", {to_.list({0, 0, 0, 0, 0, 0, 0, 1}), more})});
    }
    return to_.add("Where", {is_seen, bias, real(-HUGE_VAL)});
  }

  OperandIndex with_sink(OperandIndex mask) const {
    const OperandIndex length = to_.size(mask, 3);
    const OperandIndex sinks =
        to_.optional(11) ? to_.add("Reshape", {to_.input(11), to_.list({-1, 1, 1})}) : real(0);
    return to_.add("Where", {to_.add("Less", {to_.count_to(to_.plus(length, whole(1))), length}),
                             to_.add("Pad", {mask, to_.list({0, 0, 0, 0, 0, 0, 0, 1})}), sinks});
  }

  Expansion& to_;
  std::int64_t heads_;
  std::int64_t shared_heads_;
  /// Scalars.
  OperandIndex steps_;
  OperandIndex total_;
  /// For each row, as [batch, 1]: its tokens in all, and the place of the first new one.
  OperandIndex counts_;
  OperandIndex starts_;
  /// Of each new token, as [batch, steps].
  OperandIndex places_;
};

}  // namespace

Expansions decoder_expansions() {
  return {{"GroupQueryAttention", [](Expansion& to) { return GroupedAttention(to).expand(); }},
          {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace stagewise
