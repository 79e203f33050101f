// RotaryEmbedding.

#include "graph/ops/rotary.hpp"

#include "graph/ops/inference.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

/// A table with a row for each token of the batch.
Reals angles_of(const Call& call, std::size_t input, const Shape& wanted) {
  Tensor table = call.value(input);
  if (call.has(3)) {
    table = evaluate_operator("Gather", {table, call.value(3)});
  }
  if (!broadcasts_to(table.shape(), wanted) || table.shape().empty() ||
      table.shape().back() != wanted.back()) {
    fail("input {} gives angles of shape {}, but {} are needed", input, to_string(table.shape()),
         to_string(wanted));
  }
  return reals_of(evaluate_operator("Expand", {table, Tensor::of({3}, wanted)}));
}

void evaluate_rotary(const Call& call, Outputs outputs) {
  const Shape& shape = call.shape(0);
  const auto [is_packed, is_interleaved, heads, steps, width, pairs] = Rotation(call);
  const Reals cosines = angles_of(call, 1, {shape[0], steps, pairs});
  const Reals sines = angles_of(call, 2, {shape[0], steps, pairs});

  Reals values = reals_of(call.value(0));
  for (std::int64_t row = 0; row < shape[0] * heads * steps; ++row) {
    const std::int64_t token =
        is_packed ? row / heads : row / (heads * steps) * steps + row % steps;
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      double& first = values[row * width + (is_interleaved ? 2 * pair : pair)];
      double& second = values[row * width + (is_interleaved ? 2 * pair + 1 : pairs + pair)];
      const double cosine = cosines[token * pairs + pair];
      const double sine = sines[token * pairs + pair];
      second = sine * std::exchange(first, cosine * first - sine * second) + cosine * second;
    }
  }
  store(std::move(values), outputs[0]);
}

}  // namespace

Rotation::Rotation(const Call& call)
    : is_packed(call.rank(0) == 3), is_interleaved(call.attributes().flag("interleaved")) {
  call.require_rank(0, 3, 4);
  const Shape& shape = call.shape(0);
  heads = is_packed ? call.attributes().integer("num_heads", 0) : shape[1];
  if (heads < 1 || (is_packed && shape[2] % heads != 0)) {
    fail("an input of shape {} does not divide into {} heads", to_string(shape), heads);
  }
  steps = shape[is_packed ? 1 : 2];
  width = is_packed ? shape[2] / heads : shape[3];
  const std::int64_t stated = call.attributes().integer("rotary_embedding_dim", 0);
  if (stated < 0 || stated > width) {
    fail("rotary_embedding_dim is {}, but a head has {} numbers", stated, width);
  }
  pairs = (stated > 0 ? stated : width) / 2;
}

Operators rotary_operators() {
  return {{.type = "RotaryEmbedding",
           .inputs = {3, 4},
           .types = first_type,
           .evaluate = evaluate_rotary}};
}

}  // namespace stagewise
