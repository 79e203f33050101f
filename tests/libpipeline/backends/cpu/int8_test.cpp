#include <cmath>

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

constexpr std::array byte_types{ElementType::UInt8, ElementType::Int8};

struct Case {
  Shape input;
  Shape weights;
  Attributes attributes;

  bool is_conv() const { return weights.size() > 2; }
  std::int64_t filters() const { return weights[is_conv() ? 0 : 1]; }
};

std::vector<Case> cases() {
  const Integers pads{1, 0, 2, 1};
  return {{{2, 7, 36}, {36, 70}},
          {{13}, {13, 5}},
          {{2, 17000}, {17000, 17}},
          {{2, 3, 9, 8}, {19, 3, 3, 3}, {{"pads", pads}, {"strides", Integers{2, 1}}}},
          {{1, 8, 30, 20}, {24, 8, 1, 1}},
          {{1, 10, 15}, {6, 5, 2}, {{"group", 2}, {"dilations", Integers{3}}}},
          {{2, 19, 6, 7}, {19, 1, 3, 3}, {{"group", 19}, {"pads", pads}}}};
}

TEST_CASE("integer products are exact for either sign, any zero points and any weights") {
  for (const Case& sizes : cases()) {
    for (const ElementType left : byte_types) {
      for (const ElementType right : byte_types) {
        Sketch model;
        const auto x = model.input(random_bytes(left, sizes.input, 1));
        const auto zero = model.input(random_bytes(left, {}, 2));
        const auto multiply = [&](float share, OperandIndex own_zero, OperandIndex weights_zero) {
          const auto weights = model.constant(random_bytes(right, sizes.weights, 3, share));
          model.output(model.add(sizes.is_conv() ? "ConvInteger" : "MatMulInteger",
                                 {x, weights, own_zero, weights_zero}, sizes.attributes));
        };
        multiply(1, {}, {});
        multiply(0.5F, zero, model.constant(random_bytes(right, {sizes.filters()}, 4)));
        multiply(1, zero, model.constant(random_bytes(right, {}, 5)));
        CHECK_EQ(implementations(model), "int8 int8 int8");
        check_tuned(model);
      }
    }
  }
}

TEST_CASE("requantised products") {
  for (const Case& sizes : cases()) {
    for (const ElementType type : byte_types) {
      Sketch model;
      const Shape filters{sizes.filters()};
      const auto zero = [&](unsigned seed) {
        return model.constant(random_bytes(type, {}, seed, 0.2F));
      };
      std::vector inputs{model.input(random_bytes(type, sizes.input, 1)),
                         model.scalar(0.02F),
                         zero(2),
                         model.constant(random_bytes(type, sizes.weights, 3)),
                         model.add("Exp", {model.weights(filters)}),
                         zero(4),
                         model.scalar(9),
                         zero(5)};
      if (sizes.is_conv()) {
        inputs.push_back(
            model.constant(converted(random_bytes(type, filters, 6), ElementType::Int32)));
      }
      model.output(
          model.add(sizes.is_conv() ? "QLinearConv" : "QLinearMatMul", inputs, sizes.attributes));
      CHECK_EQ(implementations(model), "int8");
      check_tuned(model);
    }
  }
}

TEST_CASE("a dynamically quantised layer has its scales, bias, residual and activation fused") {
  for (const Shape& residual : {Shape{2, 9, 37}, Shape{9, 1}}) {
    Sketch model;
    const auto levels = model.add("DynamicQuantizeLinear", {model.input({2, 9, 40})});
    const auto scale = model.extra_output();
    const auto zero = model.extra_output();
    const auto scales =
        model.add("Mul", {scale, model.add("Div", {model.weights({37}), model.scalar(99)})});
    auto y =
        model.add("MatMulInteger",
                  {levels, model.constant(random_bytes(ElementType::Int8, {40, 37}, 1)), zero});
    y = model.add("Mul", {model.add("Cast", {y}, {{"to", std::int64_t{1}}}), scales});
    y = model.add("Add", {model.add("Add", {model.weights({37}), y}), model.input(residual)});
    model.output(model.add("Gelu", {y}));
    CHECK_EQ(implementations(model), "quantise pointwise int8");
    check_tuned(model);
  }
}

TEST_CASE("quantising rounds halves to even, saturates and agrees on what is not finite") {
  const Tensor edges =
      floats({0.25, 0.75, -0.25, -0.75, 63.75, 1e9, -1e9, infinity, -infinity, std::nanf(""), 3});
  for (const ElementType type : byte_types) {
    const Tensor zero = random_bytes(type, {}, 1, 0.1F);
    check_tuned("QuantizeLinear", {edges, floats({0.5}), zero});
    check_tuned("QuantizeLinear", {random_floats({2, 5, 70, 60}, 1), floats({0.01}), zero});
    check_tuned("DequantizeLinear", {random_bytes(type, {2, 5, 70, 60}, 2), floats({0.3}), zero});
    check_tuned("DequantizeLinear", {random_bytes(type, {3, 2}, 2), floats({0.3, 2})});
  }
  for (const Tensor& input : {edges, floats({0, 0}), floats({2, std::nanf("")}), floats({}),
                              random_floats({2, 5, 70, 60}, 1)}) {
    Sketch model;
    model.output(model.add("DynamicQuantizeLinear", {model.input(input)}));
    model.output(model.extra_output());
    model.output(model.extra_output());
    CHECK_EQ(implementations(model), "quantise");
    check_tuned(model);
  }
}

/// The operation on dequantised factors, with a scale for each slice of the weights along `axis`.
Sketch on_dequantised(const std::string& type, const Case& sizes, std::int64_t axis,
                      bool transposes = false) {
  Sketch model;
  const auto x =
      model.add("DequantizeLinear",
                {model.input(random_bytes(ElementType::UInt8, sizes.input, 1)), model.scalar(0.02F),
                 model.constant(random_bytes(ElementType::UInt8, {}, 2))});
  const Shape slices{sizes.weights[axis]};
  const auto scale = model.constant(evaluate_one("Exp", {random_floats(slices, 3)}));
  const auto zero = model.constant(random_bytes(ElementType::Int8, slices, 4, 0.1F));
  const auto levels =
      model.add("QuantizeLinear",
                {model.constant(converted(random_bytes(ElementType::Int8, sizes.weights, 5),
                                          ElementType::Float32)),
                 scale, zero},
                {{"axis", axis}});
  auto weights = model.add("DequantizeLinear", {levels, scale, zero}, {{"axis", axis}});
  weights = transposes ? model.add("Transpose", {weights}) : weights;
  std::vector inputs{x, weights};
  if (type != "MatMul") {
    inputs.push_back(model.weights(slices));
  }
  model.output(model.add("Relu", {model.add(type, inputs, sizes.attributes)}));
  return model;
}

TEST_CASE("products of dequantised factors are done in integers, where their scales allow") {
  const Case matrix{{5, 12}, {12, 7}};
  const std::vector<std::pair<Sketch, std::string>> models{
      {on_dequantised("Conv", cases()[3], 0), "int8"},
      {on_dequantised("Conv", cases()[6], 0), "int8"},
      {on_dequantised("MatMul", matrix, 1), "int8"},
      {on_dequantised("MatMul", {{5, 12}, {7, 12}}, 0, true), "int8"},
      {on_dequantised("Gemm", {{5, 12}, {7, 12}, {{"transB", std::int64_t{1}}}}, 0), "int8"},
      {on_dequantised("MatMul", {{5, 12}, {12, 12}}, 0), "quantise matmul"}};
  for (const auto& [model, kernels] : models) {
    CHECK_EQ(implementations(model), kernels);
    check_tuned(model);
  }
}

}  // namespace
}  // namespace stagewise::test
