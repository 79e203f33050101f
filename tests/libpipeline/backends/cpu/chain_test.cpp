#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

constexpr Tolerance chain_tolerance{.relative = 1e-5, .scaled = 1e-5};
constexpr std::int64_t wide = 48;
constexpr std::int64_t image_side = 36;
constexpr std::int64_t wide_image_bytes = wide * image_side * image_side * 4;

OperandIndex pointwise(Sketch& model, OperandIndex x, std::int64_t from, std::int64_t to) {
  return model.add("Conv", {x, model.weights({to, from, 1, 1}), model.weights({to})});
}

OperandIndex depthwise(Sketch& model, OperandIndex x, std::int64_t kernel, Attributes attributes) {
  attributes.set("group", wide);
  return model.add("Conv", {x, model.weights({wide, 1, kernel, kernel})}, attributes);
}

TEST_CASE("expansion, depthwise convolution and projection keep only rows of the wide images") {
  const std::vector<std::pair<std::int64_t, Attributes>> windows{
      {3, {{"pads", Integers{1, 1, 1, 1}}}},
      {5, {{"pads", Integers{7, 2, 6, 2}}}},
      {3, {{"pads", Integers{2, 2, 2, 2}}, {"dilations", Integers{2, 2}}}},
      {3, {{"pads", Integers{0, 0, 1, 1}}, {"strides", Integers{2, 2}}}},
      {1, {{"strides", Integers{3, 1}}}}};
  for (const auto& [kernel, attributes] : windows) {
    for (const std::int64_t images : {1, 2}) {
      Sketch model;
      auto y = model.add(
          "Relu", {pointwise(model, model.input({images, 4, image_side, image_side}), 4, wide)});
      y = model.add("HardSwish", {depthwise(model, y, kernel, attributes)});
      model.output(pointwise(model, y, wide, 4));
      CHECK_EQ(implementations(model), "conv depthwise conv");
      CHECK_LT(workspace_bytes(model), images * wide_image_bytes);
      check_tuned(model, chain_tolerance);
    }
  }
}

TEST_CASE("a first layer, pools, gates, concatenations and batch norms join chains") {
  Sketch model;
  auto y = model.add("Conv",
                     {model.input({2, 3, image_side, image_side}), model.weights({wide, 3, 3, 3})},
                     {{"pads", Integers{1, 1, 1, 1}}});
  y = model.add("Mul", {model.input({2, wide, 1, 1}), y});
  y = model.add("MaxPool", {y}, {{"kernel_shape", Integers{3, 3}}, {"pads", Integers{1, 1, 1, 1}}});
  const auto narrow = pointwise(model, y, wide, 16);
  const auto other = pointwise(model, narrow, 16, 16);
  const auto reversed = model.add(
      "Slice", {other, model.list({-1}), model.list({-99}), model.list({2}), model.list({-1})});
  y = model.add("Concat", {narrow, reversed, other}, {{"axis", std::int64_t{1}}});
  y = model.add("BatchNormalization",
                {y, model.weights({wide}), model.weights({wide}), model.weights({wide}),
                 model.add("Exp", {model.weights({wide})})});
  y = model.add("AveragePool", {model.add("Relu", {y})},
                {{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  model.output(y);
  CHECK_LT(workspace_bytes(model), 2 * wide_image_bytes);
  check_tuned(model, chain_tolerance);
}

TEST_CASE("an image that is needed again stays whole, and a chain's residual lives to its end") {
  Sketch model;
  const Attributes same{{"pads", Integers{1, 1, 1, 1}}};
  const auto first = pointwise(model, model.input({1, 4, image_side, image_side}), 4, wide);
  const auto own_residual = model.add("Add", {pointwise(model, first, wide, wide), first});
  const auto result = depthwise(model, own_residual, 3, same);
  auto y = model.add("Add", {pointwise(model, result, wide, wide), own_residual});
  y = depthwise(model, depthwise(model, y, 3, same), 3, same);
  model.output(result);
  model.output(model.add("Add", {pointwise(model, y, wide, wide), model.weights({image_side, 1})}));
  check_tuned(model, chain_tolerance);
}

}  // namespace
}  // namespace stagewise::test
