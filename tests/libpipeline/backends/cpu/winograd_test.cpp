#include <cmath>

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

/// The transforms round several times as much as one sum does.
constexpr Tolerance winograd_tolerance{.relative = 1e-5, .scaled = 1e-5};

Sketch convolution(const Tensor& input, std::int64_t filters, const Integers& pads = {1, 1, 1, 1}) {
  Sketch model;
  const auto x = model.input("x", input);
  model.output(model.named(
      "y", "Conv", {x, model.weights({filters, input.shape()[1], 3, 3}), model.weights({filters})},
      {{"pads", pads}}));
  return model;
}

Sketch convolution(const Shape& input, std::int64_t filters, const Integers& pads = {1, 1, 1, 1}) {
  return convolution(random_floats(input, 1), filters, pads);
}

TEST_CASE("the algorithm of a 3 x 3 convolution follows its shapes") {
  CHECK_EQ(implementations(convolution({1, 32, 28, 28}, 32)), "winograd_4x4");
  CHECK_EQ(implementations(convolution({1, 64, 7, 7}, 64)), "winograd_2x2");
  CHECK_EQ(implementations(convolution({1, 64, 2, 2}, 64)), "conv");
  CHECK_EQ(implementations(convolution({1, 3, 28, 28}, 32)), "conv");
  CHECK_EQ(implementations(convolution({1, 32, 28, 28}, 32), {.low_memory = true}), "conv");

  Sketch free = convolution({1, 32, 28, 28}, 32);
  free.graph.facts[free.graph.inputs[0]].shape = Shape{free_size, 32, free_size, free_size};
  CHECK_EQ(implementations(free), "winograd_4x4");
  free.request["x"] = random_floats({1, 32, 1, 2}, 1);
  CHECK_EQ(implementations(free), "conv");
}

TEST_CASE("Winograd with ragged tiles, odd channels, any padding and several images") {
  for (const Sketch& model :
       {convolution({1, 19, 14, 13}, 37), convolution({3, 33, 9, 11}, 21, {0, 2, 5, 0}),
        convolution({1, 70, 7, 7}, 66), convolution({2, 65, 6, 5}, 50, {0, 1, 0, 2}),
        convolution({1, 16, 61, 70}, 17)}) {
    CHECK_CONTAINS(implementations(model), "winograd");
    check_tuned(model, winograd_tolerance);
  }
}

TEST_CASE("Winograd has the epilogue of any convolution") {
  for (const char* const activation : {"Relu", "Sigmoid"}) {
    for (const Shape& residual : {Shape{1, 19, 14, 15}, Shape{14, 1}}) {
      Sketch model = convolution({1, 20, 14, 15}, 19);
      const auto scaled = model.add("Mul", {model.graph.outputs[0], model.scalar(0.1F)});
      model.graph.outputs = {
          model.add(activation, {model.add("Add", {scaled, model.input(residual)})})};
      CHECK_EQ(implementations(model), "winograd_4x4");
      check_tuned(model, winograd_tolerance);
    }
  }
}

TEST_CASE("an infinite or a huge input does not spread beyond its windows") {
  for (const std::int64_t side : {7, 18}) {
    for (const float outlier : {infinity, -infinity, std::nanf(""), 1e30F, 1e7F}) {
      Tensor input = random_floats({1, 48, side, side}, 1);
      for (const std::int64_t place : {std::int64_t{0}, 3 * side + 4, 5 * side * side - 1}) {
        input.values<float>()[place] = outlier;
      }
      // The clip keeps the outliers from widening the tolerance of the rest.
      Sketch model = convolution(input, 48);
      model.graph.outputs = {
          model.add("Clip", {model.graph.outputs[0], model.scalar(-30), model.scalar(30)})};
      CHECK_CONTAINS(implementations(model), "winograd");
      check_tuned(model, winograd_tolerance);
    }
  }
}

}  // namespace
}  // namespace stagewise::test
