// The kernels of speech and upsampling models.

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

void check_transposed(const Shape& input, const Shape& weights, const Attributes& attributes) {
  Sketch model;
  const std::int64_t filters = weights[1] * attributes.integer("group", 1);
  model.output(model.add("ConvTranspose",
                         {model.input(input), model.weights(weights), model.weights({filters})},
                         attributes));
  check_tuned(model);
}

TEST_CASE("transposed convolutions, with strides, padding, dilations and groups") {
  check_transposed({1, 20, 70}, {20, 9, 16}, {{"strides", Integers{8}}, {"pads", Integers{4, 4}}});
  check_transposed({2, 6, 5, 4}, {6, 1, 3, 2},
                   {{"group", std::int64_t{6}}, {"strides", Integers{2, 3}}});
  check_transposed({2, 4, 3, 5}, {4, 3, 3, 3},
                   {{"group", std::int64_t{2}},
                    {"strides", Integers{3, 2}},
                    {"dilations", Integers{2, 1}},
                    {"pads", Integers{5, 0, 1, 2}},
                    {"output_padding", Integers{1, 1}}});
  check_transposed({1, 2, 2, 3, 1}, {2, 1, 2, 2, 2},
                   {{"auto_pad", "SAME_UPPER"}, {"strides", Integers{2, 1, 3}}});
  check_transposed({1, 2, 0}, {2, 3, 4}, {});
  check_transposed({2, 6, 4, 5, 7}, {6, 5, 2, 1, 3}, {{"strides", Integers{2, 1, 3}}});
  check_transposed({1, 130, 260}, {130, 65, 2}, {{"strides", Integers{2}}});
}

TEST_CASE("an LSTM whose weights are several blocks") {
  Sketch model;
  const auto small = [&](const Shape& shape) {
    return model.add("Mul", {model.weights(shape), model.scalar(0.1F)});
  };
  model.output(model.add("LSTM", {model.input({4, 2, 8}), small({2, 640, 8}), small({2, 640, 160})},
                         {{"direction", "bidirectional"}}));
  check_tuned(model);
  CHECK_CONTAINS(implementations(model, {.precision = Precision::BFloat16}), "recurrent_bf16");
  check_tuned(model, {.relative = 0, .scaled = 1.0 / 128}, {.precision = Precision::BFloat16});
}

TEST_CASE("sampling by a grid, in each mode and with each padding") {
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const std::string padding : {"zeros", "border", "reflection"}) {
      for (const auto& [input, grid] : {std::pair(Shape{2, 19, 5, 6}, Shape{2, 7, 3, 2}),
                                        std::pair(Shape{1, 2, 3, 1, 4}, Shape{1, 2, 3, 4, 3})}) {
        Sketch model;
        const auto places = model.add("Mul", {model.input(grid), model.scalar(2)});
        model.output(model.add("GridSample", {model.input(input), places},
                               {{"mode", mode}, {"padding_mode", padding}}));
        CHECK_CONTAINS(implementations(model), "grid_sample");
        check_tuned(model);
      }
    }
  }
}

TEST_CASE("LSTM and GRU, in each direction, with and without a first state") {
  for (const std::string type : {"LSTM", "GRU"}) {
    for (const std::string direction : {"forward", "reverse", "bidirectional"}) {
      for (const std::int64_t steps : {0, 1, 5}) {
        const std::int64_t ways = direction == "bidirectional" ? 2 : 1;
        const std::int64_t width = (type == "LSTM" ? 4 : 3) * 11;
        Sketch model;
        std::vector inputs{model.input({steps, 3, 7}), model.weights({ways, width, 7}),
                           model.weights({ways, width, 11})};
        if (steps != 1) {
          inputs.insert(inputs.end(),
                        {model.weights({ways, 2 * width}), {}, model.input({ways, 3, 11})});
        }
        model.output(model.add(
            type, inputs, {{"direction", direction}, {"linear_before_reset", std::int64_t{1}}}));
        model.output(model.extra_output());
        if (type == "LSTM" && steps != 1) {
          model.output(model.extra_output());
        }
        check_tuned(model);
      }
    }
  }
}

TEST_CASE("resizing in each mode, up and down") {
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const Integers& sizes : {Integers{2, 5, 14, 13}, Integers{2, 3, 3, 6},
                                  Integers{2, 5, 7, 6}, Integers{2, 5, 21, 19}}) {
      Sketch model;
      model.output(model.add("Resize", {model.input({2, 5, 7, 6}), {}, {}, model.list(sizes)},
                             {{"mode", mode}}));
      check_tuned(model);
    }
  }
}

TEST_CASE("chains of reshapes, transposes, gathers and expansions give the right elements") {
  for (const Tensor& indices :
       {Tensor::of<std::int64_t>({}, {-1}), integers({1, 0}), integers({0, 0, 1})}) {
    Sketch model;
    const auto pairs = model.add("Reshape", {model.input({1, 8, 3, 5}), model.list({4, 2, 15})});
    const auto turned = model.add("Transpose", {pairs}, {{"perm", Integers{1, 0, 2}}});
    const auto picked = model.add(
        "Gather",
        {model.add("Reshape", {turned, model.list({2, 4, 3, 5})}), model.constant(indices)});
    model.output(model.add("Relu", {picked}));
    model.output(
        model.add("Flatten", {model.add("Expand", {picked, model.list({2, 1, 1, 1, 1})})}));
    model.output(model.add("Flatten", {turned}));
    check_tuned(model);
  }
}

}  // namespace
}  // namespace stagewise::test
