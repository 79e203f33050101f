// Attention.

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/ops/inference.hpp"
#include "graph/ops/numbers.hpp"
#include "graph/ops/reals.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

enum Input : std::uint8_t { Queries, Keys, Values, Mask, PastKeys, PastValues, KeyCounts };

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// [batch, heads, steps, width], for an input that may have its heads packed in its last axis.
Shape by_heads(const Call& call, Input input) {
  call.require_rank(input, 3, 4);
  const Shape& shape = call.shape(input);
  if (shape.size() == 4) {
    return shape;
  }
  const auto heads =
      call.attributes().required<std::int64_t>(input == Queries ? "q_num_heads" : "kv_num_heads");
  if (heads < 1 || (shape[2] != free_size && shape[2] % heads != 0)) {
    fail("input {} of shape {} does not divide into {} heads", +input, to_string(shape), heads);
  }
  return {shape[0], heads, shape[1], shape[2] == free_size ? free_size : shape[2] / heads};
}

/// Of keys or values, with those of the past before them.
Shape with_past(const Call& call, Input input, Input past) {
  Shape shape = by_heads(call, input);
  call.require_shape(past, {shape[0], shape[1], free_size, shape[3]});
  const std::int64_t before = call.has(past) ? call.shape(past)[2] : 0;
  shape[2] = shape[2] == free_size || before == free_size ? free_size : shape[2] + before;
  return shape;
}

Shapes attention_shapes(const Call& call) {
  const Shape queries = by_heads(call, Queries);
  const Shape keys = with_past(call, Keys, PastKeys);
  const Shape values = with_past(call, Values, PastValues);
  const bool shares_heads =
      queries[1] == free_size || keys[1] == free_size || (keys[1] > 0 && queries[1] % keys[1] == 0);
  if (!shares_heads || !compatible(Shape{queries[0], queries[3]}, Shape{keys[0], keys[3]}) ||
      !compatible(Sizes(keys).first(3), Sizes(values).first(3))) {
    fail("queries {}, keys {} and values {} do not suit each other", to_string(queries),
         to_string(keys), to_string(values));
  }
  const Shape scores{queries[0], queries[1], queries[2], keys[2]};
  call.require_shape(KeyCounts, {queries[0]});
  if (call.has(Mask) && call.rank(Mask) > 0) {
    Shape mask = call.shape(Mask);
    const bool is_too_long =
        keys[2] != free_size && mask.back() > std::max<std::int64_t>(keys[2], 1);
    mask.back() = 1;
    if (is_too_long || !broadcasts_to(mask, scores)) {
      fail("a mask of shape {} does not suit scores of {}", to_string(call.shape(Mask)),
           to_string(scores));
    }
  }
  const Shape output =
      call.rank(Queries) == 4
          ? Shape{queries[0], queries[1], queries[2], values[3]}
          : Shape{queries[0], queries[2], element_count(Shape{queries[1], values[3]})};
  return {output, keys, values, scores};
}

Tensor swap_heads_and_steps(const Tensor& tensor) {
  return evaluate_operator("Transpose", {tensor}, {{"perm", Integers{0, 2, 1, 3}}});
}

Tensor unpacked(const Call& call, Input input) {
  const Shape shape = by_heads(call, input);
  return call.rank(input) == 4 ? call.value(input)
                               : swap_heads_and_steps(reshaped(
                                     call.value(input), {shape[0], shape[2], shape[1], shape[3]}));
}

Tensor present(const Call& call, Input input, Input past) {
  const Tensor now = unpacked(call, input);
  return call.has(past)
             ? evaluate_operator("Concat", {call.value(past), now}, {{"axis", std::int64_t{2}}})
             : now;
}

/// What is added to each score: the mask, and minus infinity for keys that a query may not see.
class Bias {
 public:
  explicit Bias(const Call& call)
      : counts_(call.integers(KeyCounts)),
        past_(call.has(PastKeys) ? call.shape(PastKeys)[2] : 0),
        queries_(by_heads(call, Queries)[2]),
        left_(call.attributes().integer("left_window_size", -1)),
        right_(call.attributes().flag("is_causal")
                   ? 0
                   : call.attributes().integer("right_window_size", -1)) {
    if (call.has(Mask)) {
      mask_ = reals_of(call.value(Mask));
      strides_ = broadcast_strides(call.value(Mask), 4);
      width_ =
          call.rank(Mask) > 0 && call.shape(Mask).back() != 1 ? call.shape(Mask).back() : width_;
      if (call.type(Mask) == ElementType::Bool) {
        std::ranges::transform(mask_, mask_.begin(),
                               [](double is_seen) { return std::log(is_seen); });
      }
    }
  }

  /// `query` is its batch, its head and its step.
  double at(Sizes query, std::int64_t key) const {
    const std::int64_t count =
        counts_.empty() ? width_ : std::clamp<std::int64_t>(counts_[query[0]], 0, unlimited);
    const std::int64_t position = query[2] + (counts_.empty() ? past_ : count - queries_);
    if (key >= std::min(count, width_) || (left_ >= 0 && position - key > left_) ||
        (right_ >= 0 && key - position > right_)) {
      return minus_infinity;
    }
    return mask_[offset_of(query, strides_) + key * strides_[3]];
  }

 private:
  static constexpr std::int64_t unlimited = std::int64_t{1} << 60;

  Integers counts_;
  std::int64_t past_;
  std::int64_t queries_;
  std::int64_t left_;
  std::int64_t right_;
  Reals mask_{0};
  Strides strides_{0, 0, 0, 0};
  std::int64_t width_ = unlimited;
};

/// A row in which no key is seen gives zeros.
void masked_softmax(Reals& scores) {
  const double largest = std::accumulate(scores.begin(), scores.end(), minus_infinity, Larger());
  double total = 0;
  for (double& score : scores) {
    total += score = largest == minus_infinity ? 0 : std::exp(score - largest);
  }
  for (double& score : scores) {
    score = total == 0 ? 0 : score / total;
  }
}

void evaluate_attention(const Call& call, Outputs outputs) {
  const Tensor all_keys = present(call, Keys, PastKeys);
  const Tensor all_values = present(call, Values, PastValues);
  const Reals queries = reals_of(unpacked(call, Queries));
  const Reals keys = reals_of(all_keys);
  const Reals values = reals_of(all_values);
  const Shape shape = by_heads(call, Queries);
  const std::int64_t length = all_keys.shape()[2];
  const std::int64_t width = all_values.shape()[3];
  const double scale =
      call.attributes().number("scale", static_cast<float>(1 / std::sqrt(shape[3])));
  const double cap = call.attributes().number("softcap", 0);
  const std::int64_t shown =
      outputs.size() > 3 ? call.attributes().integer("qk_matmul_output_mode", 0) : -1;
  const Bias bias(call);

  Tensor result(ElementType::Float64, {shape[0], shape[1], shape[2], width});
  Reals shown_scores;
  std::int64_t row = 0;
  for_each_position(Sizes(shape).first(3), [&](Sizes place) {
    const std::int64_t first_key =
        (place[0] * shape[1] + place[1]) / (shape[1] / all_keys.shape()[1]) * length;
    const double* const query = queries.data() + row * shape[3];
    Reals scores(length);
    for (std::int64_t key = 0; key < length; ++key) {
      const double raw =
          scale * std::inner_product(query, query + shape[3],
                                     keys.data() + (first_key + key) * shape[3], 0.0);
      const double capped = cap > 0 ? cap * std::tanh(raw / cap) : raw;
      const double added = bias.at(place, key);
      scores[key] = added == minus_infinity ? added : capped + added;
      if (shown >= 0 && shown < 3) {
        shown_scores.push_back(std::array{raw, capped, scores[key]}.at(shown));
      }
    }
    masked_softmax(scores);
    shown_scores.insert(shown_scores.end(), scores.begin(),
                        shown == 3 ? scores.end() : scores.begin());
    const std::span<double> sums = result.values<double>().subspan(row++ * width, width);
    for (std::int64_t key = 0; key < length; ++key) {
      for (std::int64_t column = 0; column < width && scores[key] != 0; ++column) {
        sums[column] += scores[key] * values[(first_key + key) * width + column];
      }
    }
  });

  const std::array made{call.rank(Queries) == 4 ? result : swap_heads_and_steps(result), all_keys,
                        all_values, Tensor::of({std::ssize(shown_scores)}, shown_scores)};
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    convert_elements(made.at(output), outputs[output]);
  }
}

Types attention_types(const Call& call) {
  call.require_kind(Queries, NumberKind::Floating);
  if (const std::int64_t mode = call.attributes().integer("qk_matmul_output_mode", 0);
      mode < 0 || mode > 3) {
    fail("qk_matmul_output_mode is {}, but must be from 0 to 3", mode);
  }
  return {call.type(Queries), call.type(Keys), call.type(Values), call.type(Queries)};
}

}  // namespace

Operators attention_operators() {
  return {{.type = "Attention",
           .inputs = {3, 7},
           .outputs = {1, 4},
           .types = attention_types,
           .shapes = attention_shapes,
           .evaluate = evaluate_attention,
           .multiplies = [](const Call& call) { return 2 * with_past(call, Keys, PastKeys)[2]; }}};
}

}  // namespace stagewise
