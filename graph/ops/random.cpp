// Random numbers. An operation with a seed gives the same ones in every run, so that a request has
// one result whichever thread or machine computes it.

#include <algorithm>
#include <bit>
#include <random>

#include "graph/ops/operator.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

using Engine = std::mt19937_64;

Engine engine_for(const Call& call) {
  thread_local Engine seeds(std::random_device{}());
  const auto* const seed = call.attributes().find<float>("seed");
  return Engine(seed != nullptr ? std::bit_cast<std::uint32_t>(*seed) : seeds());
}

Types drawn_type(const Call& call) {
  const ElementType usual = call.operation().is("Multinomial") ? ElementType::Int32
                            : call.has(0)                      ? call.type(0)
                                                               : ElementType::Float32;
  return {element_type_from_code(call.attributes().integer("dtype", static_cast<int>(usual)))};
}

Shapes stated_shape(const Call& call) {
  if (call.has(0)) {
    return first_shape(call);
  }
  const auto& shape = call.attributes().required<Integers>("shape");
  checked_byte_count(drawn_type(call)[0], shape);
  return {shape};
}

/// Fills the output with `start + step * x`, for x from the standard form of the distribution.
template <typename Distribution>
void draw(const Call& call, double start, double step, Tensor& output) {
  Engine engine = engine_for(call);
  Distribution distribution;
  Reals values(output.size());
  std::ranges::generate(values, [&] { return start + step * distribution(engine); });
  store(std::move(values), output);
}

void evaluate_normal(const Call& call, Outputs outputs) {
  draw<std::normal_distribution<>>(call, call.attributes().number("mean", 0),
                                   call.attributes().number("scale", 1), outputs[0]);
}

void evaluate_uniform(const Call& call, Outputs outputs) {
  const double low = call.attributes().number("low", 0);
  draw<std::uniform_real_distribution<>>(call, low, call.attributes().number("high", 1) - low,
                                         outputs[0]);
}

void evaluate_bernoulli(const Call& call, Outputs outputs) {
  Engine engine = engine_for(call);
  Reals values = reals_of(call.value(0));
  for (double& chance : values) {
    chance = std::uniform_real_distribution<>()(engine) < chance ? 1 : 0;
  }
  store(std::move(values), outputs[0]);
}

Shapes multinomial_shape(const Call& call) {
  call.require_rank(0, 2, 2);
  const std::int64_t samples = call.attributes().integer("sample_size", 1);
  if (samples < 1 || call.shape(0)[1] == 0) {
    fail("it needs at least one sample and one class");
  }
  return {Shape{call.shape(0)[0], samples}};
}

/// The input holds logarithms of chances that need not add up to 1.
void evaluate_multinomial(const Call& call, Outputs outputs) {
  Engine engine = engine_for(call);
  Reals weights = reals_of(call.value(0));
  Reals result;
  for (auto first = weights.begin(); first != weights.end(); first += call.shape(0)[1]) {
    const std::span<double> row(first, call.shape(0)[1]);
    const double largest = std::ranges::max(row);
    for (double& weight : row) {
      weight = std::exp(weight - largest);
      if (std::isnan(weight)) {
        fail("a row has no valid chances");
      }
    }
    std::discrete_distribution<int> classes(row.begin(), row.end());
    std::generate_n(std::back_inserter(result), outputs[0].shape()[1],
                    [&] { return classes(engine); });
  }
  store(std::move(result), outputs[0]);
}

Operator random(std::string_view type, std::size_t inputs, void (*evaluate)(const Call&, Outputs),
                Shapes (*shapes)(const Call&) = stated_shape) {
  return {.type = type,
          .inputs = {inputs},
          .types = drawn_type,
          .shapes = shapes,
          .evaluate = evaluate,
          .is_random = true};
}

}  // namespace

Operators random_operators() {
  return {
      random("Bernoulli", 1, evaluate_bernoulli),
      random("Multinomial", 1, evaluate_multinomial, multinomial_shape),
      random("RandomNormal", 0, evaluate_normal),
      random("RandomNormalLike", 1, evaluate_normal),
      random("RandomUniform", 0, evaluate_uniform),
      random("RandomUniformLike", 1, evaluate_uniform),
  };
}

}  // namespace stagewise
