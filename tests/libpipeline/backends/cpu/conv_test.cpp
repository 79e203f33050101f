#include <hwy/targets.h>

#include <set>

#include "libpipeline/backends/cpu/simd/tile.hpp"
#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

void check_conv(const Shape& input, const Shape& weights, const Attributes& attributes = {}) {
  INFO("weights ", to_string(weights));
  Sketch model;
  const auto x = model.input(input);
  model.output(
      model.add("Conv", {x, model.weights(weights), model.weights({weights[0]})}, attributes));
  check_tuned(model);
}

TEST_CASE("forcing an instruction set changes the routines") {
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::set<void (*)(cpu::Tile&)> routines;
  for (const std::int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    routines.insert(cpu::tile_routines().multiply);
  }
  hwy::SetSupportedTargetsForTest(0);
  CHECK_EQ(routines.size(), targets.size());
}

TEST_CASE("dense convolution") {
  for (const std::int64_t filters : {1, 7, 16, 19, 70}) {
    check_conv({1, 5, 9, 7}, {filters, 5, 3, 3}, {{"pads", Integers{1, 1, 1, 1}}});
  }
  check_conv({1, 3, 33, 31}, {24, 3, 7, 7},
             {{"pads", Integers{3, 3, 3, 3}}, {"strides", Integers{2, 2}}});
  check_conv(
      {2, 4, 11, 13}, {9, 4, 3, 2},
      {{"dilations", Integers{2, 3}}, {"pads", Integers{0, 1, 3, 2}}, {"strides", Integers{1, 2}}});
  check_conv({1, 1, 8, 9}, {5, 1, 4, 4}, {{"auto_pad", "SAME_LOWER"}, {"strides", Integers{2, 2}}});
  check_conv({1, 2, 1, 1}, {3, 2, 3, 3}, {{"pads", Integers{4, 4, 4, 4}}});
  check_conv({2, 6, 41}, {10, 6, 5}, {{"pads", Integers{2, 0}}});
  check_conv({1, 3, 5, 6, 7}, {9, 3, 2, 3, 2}, {{"pads", Integers{1, 0, 1, 0, 1, 1}}});
  check_conv({0, 3, 5, 5}, {4, 3, 3, 3});
}

TEST_CASE("pointwise convolution") {
  check_conv({1, 17, 29, 23}, {35, 17, 1, 1});
  check_conv({2, 9, 7, 7}, {130, 9, 1, 1}, {{"strides", Integers{2, 2}}});
  check_conv({1, 300, 1, 1}, {300, 300, 1, 1});
}

TEST_CASE("convolution too deep for the cache, whose panels are sliced") {
  Sketch model;
  const auto x = model.input({1, 1900, 4, 3});
  const auto touching =
      model.add("Conv", {x, model.weights({21, 1900, 3, 3}), model.weights({21})});
  model.output(model.add("Relu", {model.add("Add", {touching, model.input({1, 21, 2, 1})})}));
  check_tuned(model, {.relative = 1e-5, .scaled = 1e-5});
  check_conv({1, 190, 10, 9}, {17, 190, 5, 5}, {{"dilations", Integers{2, 2}}});
}

TEST_CASE("a window that is mostly padding goes tap by tap") {
  for (const std::int64_t dilation : {9, 14}) {
    Sketch model;
    const auto y = model.add(
        "Conv", {model.input({2, 70, 12, 13}), model.weights({35, 70, 3, 3}), model.weights({35})},
        {{"dilations", Integers(2, dilation)},
         {"pads", Integers(4, dilation)},
         {"strides", Integers{1, 2}}});
    model.output(model.add("LeakyRelu", {model.add("Add", {y, model.input({2, 35, 12, 7})})}));
    CHECK_EQ(implementations(model), "conv_by_taps");
    check_tuned(model);
    check_tuned(model, {.relative = 0, .scaled = 1.0 / 128}, {.precision = Precision::BFloat16});
  }
}

TEST_CASE("dilated depthwise convolution") {
  for (const std::int64_t kernel : {3, 5, 7}) {
    for (const std::int64_t dilation : {2, 3, 11}) {
      const std::int64_t reach = (kernel - 1) * dilation;
      for (const std::int64_t before : {std::int64_t{0}, std::int64_t{1}, reach / 2, reach}) {
        check_conv({1, 19, 4, 9}, {19, 1, kernel, kernel},
                   {{"group", 19},
                    {"dilations", Integers{1, dilation}},
                    {"pads", Integers{3, before, 3, reach - before}}});
      }
    }
  }
}

TEST_CASE("grouped convolution") {
  check_conv({2, 6, 9, 8}, {9, 2, 3, 2}, {{"group", 3}, {"pads", Integers{1, 0, 1, 2}}});
  check_conv({1, 9, 7, 7}, {18, 1, 3, 3}, {{"group", 9}});
  check_conv({1, 64, 19, 19}, {160, 8, 3, 3}, {{"group", 8}});
}

TEST_CASE("depthwise convolution") {
  for (const std::int64_t channels : {1, 3, 16, 37}) {
    for (const std::int64_t kernel : {1, 2, 3, 5, 7}) {
      for (const std::int64_t stride : {1, 2, 3}) {
        check_conv({2, channels, 7, 19}, {channels, 1, kernel, kernel},
                   {{"group", channels},
                    {"strides", Integers{stride, stride}},
                    {"auto_pad", "SAME_UPPER"}});
      }
    }
  }
  check_conv({1, 20, 9, 12}, {20, 1, 2, 3},
             {{"group", 20}, {"dilations", Integers{3, 2}}, {"pads", Integers{5, 0, 1, 6}}});
  check_conv({1, 20, 30}, {20, 1, 3}, {{"group", 20}});
  check_conv({1, 40, 45, 45}, {40, 1, 3, 3}, {{"group", 40}});
}

TEST_CASE("convolution whose weights come with the request") {
  check_tuned(
      "Conv",
      {random_floats({1, 6, 7, 7}, 1), random_floats({10, 3, 3, 3}, 2), random_floats({10}, 3)},
      {{"group", 2}});
}

OperandIndex batch_norm(Sketch& model, OperandIndex input, std::int64_t channels) {
  const auto variance = model.add("Exp", {model.weights({channels})});
  return model.add("BatchNormalization",
                   {input, model.weights({channels}), model.weights({channels}),
                    model.weights({channels}), variance});
}

TEST_CASE("bias, batch norm, residual and activation are one kernel with the convolution") {
  for (const char* const activation : {"Relu", "Sigmoid", "HardSwish"}) {
    for (const Shape& residual : {Shape{2, 19, 5, 5}, Shape{2, 1, 5, 1}, Shape{3, 1, 1, 1, 5}}) {
      Sketch model;
      auto y = model.add("Conv", {model.input({2, 4, 7, 7}), model.weights({19, 4, 3, 3})});
      y = batch_norm(model, model.add("Add", {y, model.weights({19, 1, 1})}), 19);
      y = model.add("Add", {model.input(residual), model.add("Div", {y, model.scalar(3)})});
      model.output(model.add(activation, {y}));
      CHECK_EQ(kernel_count(model), 1);
      check_tuned(model);
    }

    Sketch model;
    const auto y = model.add("Conv", {model.input({1, 19, 7, 7}), model.weights({19, 1, 3, 3})},
                             {{"group", 19}});
    model.output(model.add(activation, {batch_norm(model, y, 19)}));
    CHECK_EQ(kernel_count(model), 1);
    check_tuned(model);
  }
}

TEST_CASE("a convolution is fused even where its input's rank is not declared") {
  Sketch model;
  const auto x = model.input({1, 4, 5, 5});
  model.graph.facts[x].shape.reset();
  model.output(model.add("Relu", {model.add("Conv", {x, model.weights({3, 4, 3, 3})})}));
  CHECK_EQ(kernel_count(model), 1);
  check_tuned(model);
}

TEST_CASE("nothing is fused that would change a result") {
  Sketch model;
  const auto x = model.input({1, 5, 5, 5});
  const auto shared_weights = model.weights({5, 5, 1, 1});
  const auto conv = [&] { return model.add("Conv", {x, shared_weights}); };
  const auto also_output = conv();
  model.output(also_output);
  model.output(model.add("Add", {model.add("Relu", {also_output}), also_output}));
  model.output(
      model.add("Mul", {conv(), model.weights({5})}));  // Along the width, not the channels.
  model.output(model.add("Sub", {model.weights({5, 1, 1}), conv()}));
  model.output(model.add("Div", {conv(), model.scalar(0)}));
  model.output(model.add("Mul", {conv(), model.weights({1, 1, 1, 1, 1})}));
  model.output(shared_weights);
  check_tuned(model);
}

TEST_CASE("a batch norm on its own") {
  for (const Shape& shape : {Shape{2, 19}, Shape{2, 19, 5, 3}, Shape{1, 19, 1, 1}}) {
    Sketch model;
    model.output(model.add("Relu", {batch_norm(model, model.input(shape), 19)}));
    CHECK_EQ(kernel_count(model), 1);
    check_tuned(model);
  }
}

}  // namespace
}  // namespace stagewise::test
