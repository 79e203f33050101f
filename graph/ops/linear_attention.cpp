// The parts of language models that carry a state from call to call: LinearAttention and
// CausalConvWithState.

#include <algorithm>
#include <array>

#include "graph/ops/inference.hpp"
#include "graph/ops/reals.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

enum LinearInput : std::uint8_t { Query, Key, Vector, Past, Decay, Rate };

struct Heads {
  explicit Heads(const Call& call)
      : queries(call.attributes().required<std::int64_t>("q_num_heads")),
        keys(call.attributes().required<std::int64_t>("kv_num_heads")),
        values(call.attributes().integer("v_num_heads", 0)) {
    const bool is_stated = values != 0;
    values = is_stated ? values : keys;
    outputs = std::max(queries, values);
    if (std::min({queries, keys, values}) < 1 || outputs % keys != 0 ||
        (is_stated && queries != keys)) {
      fail("{} query, {} key and {} value heads do not suit each other", queries, keys, values);
    }
    key_width = width_of(call, Query, queries);
    value_width = width_of(call, Vector, values);
  }

  static std::int64_t width_of(const Call& call, LinearInput input, std::int64_t heads) {
    call.require_rank(input, 3, 3);
    const std::int64_t packed = call.shape(input)[2];
    if (packed != free_size && (packed == 0 || packed % heads != 0)) {
      fail("input {} of shape {} does not divide into {} heads", +input,
           to_string(call.shape(input)), heads);
    }
    return packed == free_size ? free_size : packed / heads;
  }

  std::int64_t queries;
  std::int64_t keys;
  std::int64_t values;
  std::int64_t outputs;
  std::int64_t key_width;
  std::int64_t value_width;
};

Shapes linear_attention_shapes(const Call& call) {
  const Heads heads(call);
  const std::string_view rule =
      call.attributes().choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (call.has(Decay) != rule.starts_with("gated") || call.has(Rate) != rule.ends_with("delta")) {
    fail("its decay and beta inputs do not suit the update rule {}", quote(rule));
  }
  const std::int64_t batch = call.shape(Query)[0];
  const std::int64_t steps = call.shape(Query)[1];
  const auto require_width = [&](LinearInput input, std::int64_t one, std::int64_t other) {
    const bool is_first =
        !call.has(input) || compatible(call.shape(input), Shape{batch, steps, one});
    call.require_shape(input, {batch, steps, is_first ? one : other});
  };
  call.require_shape(Key, {batch, steps, element_count(Shape{heads.keys, heads.key_width})});
  call.require_shape(Vector, {batch, steps, free_size});
  require_width(Decay, heads.values, element_count(Shape{heads.values, heads.key_width}));
  require_width(Rate, 1, heads.values);
  const Shape state{heads.values, heads.key_width, heads.value_width};
  call.require_shape(Past, concatenated(Shape{batch}, state));
  return {Shape{batch, steps, element_count(Shape{heads.outputs, heads.value_width})},
          concatenated(Shape{batch}, state), concatenated(Shape{batch, steps}, state)};
}

class LinearAttention {
 public:
  explicit LinearAttention(const Call& call) : heads_(call) {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (call.has(input) && input != Past) {
        inputs_.at(input) = reals_of(call.value(input));
        widths_.at(input) = call.shape(input)[2];
      }
    }
  }

  /// Moves one head's state on by a token.
  void update(std::span<double> state, std::int64_t token, std::int64_t head) const {
    const double* const key =
        row_of(Key, token) + head / (heads_.values / heads_.keys) * heads_.key_width;
    const double* const value = row_of(Vector, token) + head * heads_.value_width;
    Reals change(value, value + heads_.value_width);
    for (std::int64_t place = 0; place < std::ssize(state); ++place) {
      const std::int64_t row = place / heads_.value_width;
      if (widths_[Decay] > 0) {
        state[place] *= std::exp(row_of(
            Decay, token)[widths_[Decay] == heads_.values ? head : head * heads_.key_width + row]);
      }
      change[place % heads_.value_width] -= widths_[Rate] > 0 ? state[place] * key[row] : 0;
    }
    const double rate = widths_[Rate] > 0 ? row_of(Rate, token)[head % widths_[Rate]] : 1;
    for (std::int64_t place = 0; place < std::ssize(state); ++place) {
      state[place] += key[place / heads_.value_width] * rate * change[place % heads_.value_width];
    }
  }

  /// Adds what one output head reads from the states of all heads.
  void read(const double* states, std::int64_t token, std::int64_t head, double scale,
            double* sums) const {
    const std::int64_t size = heads_.key_width * heads_.value_width;
    const double* const query =
        row_of(Query, token) + head / (heads_.outputs / heads_.queries) * heads_.key_width;
    const double* const state = states + head / (heads_.outputs / heads_.values) * size;
    for (std::int64_t place = 0; place < size; ++place) {
      sums[place % heads_.value_width] += scale * query[place / heads_.value_width] * state[place];
    }
  }

 private:
  const double* row_of(LinearInput input, std::int64_t token) const {
    return inputs_.at(input).data() + token * widths_.at(input);
  }

  Heads heads_;
  std::array<Reals, 6> inputs_;
  std::array<std::int64_t, 6> widths_{};
};

void evaluate_linear_attention(const Call& call, Outputs outputs) {
  const Heads heads(call);
  const LinearAttention attention(call);
  const std::int64_t steps = call.shape(Query)[1];
  const std::int64_t size = heads.key_width * heads.value_width;
  const double stated = call.attributes().number("scale", 0);
  const double scale = stated != 0 ? stated : 1 / std::sqrt(heads.key_width);
  std::array results{Reals(outputs[0].size()),
                     call.has(Past) ? reals_of(call.value(Past))
                                    : Reals(call.shape(Query)[0] * heads.values * size),
                     Reals()};
  for (std::int64_t token = 0; token < call.shape(Query)[0] * steps; ++token) {
    const std::span<double> states(&results[1][token / steps * heads.values * size],
                                   heads.values * size);
    for (std::int64_t head = 0; head < heads.values; ++head) {
      attention.update(states.subspan(head * size, size), token, head);
    }
    for (std::int64_t head = 0; head < heads.outputs; ++head) {
      attention.read(states.data(), token, head, scale,
                     &results[0][(token * heads.outputs + head) * heads.value_width]);
    }
    if (outputs.size() > 2) {
      results[2].insert(results[2].end(), states.begin(), states.end());
    }
  }
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    store(std::move(results.at(output)), outputs[output]);
  }
}

Shapes causal_conv_shapes(const Call& call) {
  call.require_rank(0, 3, 3);
  const Shape& input = call.shape(0);
  call.require_shape(1, {input[1], 1, free_size});
  call.require_shape(2, {input[1]});
  const std::int64_t taps = call.shape(1)[2];
  const std::int64_t dilation = call.attributes().integer("dilation", 1);
  if (taps == 0 || dilation < 1) {
    fail("the kernel's size and the dilation must be at least 1");
  }
  const Shape state{input[0], input[1],
                    taps == free_size ? taps : element_count(Shape{taps - 1, dilation})};
  call.require_shape(3, state);
  return {input, state};
}

void evaluate_causal_conv(const Call& call, Outputs outputs) {
  const Shape state = causal_conv_shapes(call)[1];
  const Tensor joined = evaluate_operator(
      "Concat", {call.has(3) ? call.value(3) : Tensor(call.type(0), state), call.value(0)},
      {{"axis", std::int64_t{2}}});
  const Reals samples = reals_of(joined);
  const Reals weights = reals_of(call.value(1));
  const Reals bias = call.has(2) ? reals_of(call.value(2)) : Reals(state[1]);
  const bool is_gated = call.attributes().choice("activation", {"none", "silu", "swish"}) != "none";
  const std::int64_t taps = call.shape(1)[2];
  const std::int64_t dilation = call.attributes().integer("dilation", 1);
  const Strides strides = row_major_strides(joined.shape());
  Reals result;
  for_each_position(call.shape(0), [&](Sizes place) {
    double sum = bias[place[1]];
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      sum += weights[place[1] * taps + tap] * samples[offset_of(place, strides) + tap * dilation];
    }
    result.push_back(is_gated ? sum / (1 + std::exp(-sum)) : sum);
  });
  store(std::move(result), outputs[0]);
  if (outputs.size() > 1) {
    gather_strided(joined, call.shape(0)[2], strides, outputs[1]);
  }
}

}  // namespace

Operators linear_attention_operators() {
  return {
      {.type = "CausalConvWithState",
       .inputs = {2, 4},
       .outputs = {1, 2},
       .types = floating_type,
       .shapes = causal_conv_shapes,
       .evaluate = evaluate_causal_conv},
      {.type = "LinearAttention",
       .inputs = {3, 6},
       .outputs = {1, 3},
       .types =
           [](const Call& call) {
             return Types{call.type(0), call.type(call.has(Past) ? Past : Query)};
           },
       .shapes = linear_attention_shapes,
       .evaluate = evaluate_linear_attention},
  };
}

}  // namespace stagewise
