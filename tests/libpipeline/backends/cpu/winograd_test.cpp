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
  CHECK_EQ(implementations(convolution({1, 64, 8, 7}, 64)), "winograd_2x2");
  CHECK_EQ(implementations(convolution({1, 64, 7, 7}, 64)), "winograd_1x4");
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
        convolution({1, 70, 8, 7}, 66), convolution({2, 65, 6, 5}, 50, {0, 1, 0, 2}),
        convolution({1, 16, 61, 70}, 17)}) {
    CHECK_CONTAINS(implementations(model), "winograd");
    check_tuned(model, winograd_tolerance);
  }
}

struct ConvShape {
  Shape input;
  Shape weights;
  Attributes attributes;
  std::string algorithm;
};

TEST_CASE("Winograd takes any rank, kernel, dilation and groups, with outliers kept in place") {
  const auto padded = [](const Integers& pads, const char* name, const auto& value) {
    return Attributes{{"pads", pads}, {name, value}};
  };
  for (const auto& [input, weights, attributes, algorithm] : std::vector<ConvShape>{
           {{2, 50, 61}, {49, 50, 3}, {}, "winograd_1x4"},
           {{1, 40, 90}, {64, 40, 11}, padded({9, 20}, "dilations", Integers{3}), "winograd_1x4"},
           {{1, 64, 17, 5}, {64, 64, 6, 1}, {{"strides", Integers{1, 2}}}, "winograd_1x4"},
           {{1, 17, 18, 19}, {31, 17, 5, 6}, {{"auto_pad", "SAME_LOWER"}}, "winograd_4x4"},
           {{1, 20, 15, 23},
            {30, 20, 3, 3},
            padded({2, 3, 2, 3}, "dilations", Integers{2, 3}),
            "winograd_4x4"},
           {{2, 16, 5, 7, 8},
            {32, 16, 3, 3, 3},
            padded(Integers(6, 1), "strides", Integers{2, 1, 1}),
            "winograd_4x4"},
           {{1, 16, 10, 4, 10}, {32, 16, 3, 2, 3}, {}, "winograd_4x4"},
           // Narrow groups share a vector, so their best tile depends on its width.
           {{1, 24, 16, 15}, {24, 2, 3, 3}, padded({1, 1, 1, 1}, "group", 12), "winograd_"},
           {{1, 57, 16, 15}, {75, 19, 5, 3}, padded({2, 1, 2, 1}, "group", 3), "winograd_4x4"}}) {
    INFO("weights ", to_string(weights));
    Tensor values = random_floats(input, 1);
    values.values<float>()[values.size() / 3] = infinity;
    values.values<float>().back() = 1e30F;
    Sketch model;
    const auto y = model.add(
        "Conv", {model.input(values), model.weights(weights), model.weights({weights[0]})},
        attributes);
    model.output(model.add("Clip", {y, model.scalar(-30), model.scalar(30)}));
    CHECK_CONTAINS(implementations(model), algorithm);
    check_tuned(model, winograd_tolerance);
  }
}

TEST_CASE("a wide convolution along time is direct, since speech models magnify its rounding") {
  Sketch model;
  model.output(model.add("Conv", {model.input({1, 192, 100}), model.weights({192, 192, 3})}));
  CHECK_EQ(implementations(model), "conv");
}

TEST_CASE("Winograd is right at sizes whose products may go in pairs") {
  const Sketch model = convolution({1, 130, 8, 12}, 127);
  CHECK_CONTAINS(implementations(model), "winograd");
  check_tuned(model, winograd_tolerance);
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
  for (const std::int64_t side : {7, 8, 18}) {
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

TEST_CASE("NaNs that fill a part of the image end where their windows do") {
  for (const std::int64_t side : {8, 18}) {
    Tensor input = random_floats({1, 48, side, side}, 1);
    std::ranges::fill(input.values<float>().first(5 * side + 3), std::nanf(""));
    const Sketch model = convolution(input, 48);
    CHECK_CONTAINS(implementations(model), "winograd");
    check_tuned(model, winograd_tolerance);
  }
}

}  // namespace
}  // namespace stagewise::test
