// Statically quantised layers, which stay in bytes from one to the next. The scales are powers of
// two, so that no rounding of a float decides a byte.

#include <cmath>
#include <iterator>
#include <sstream>

#include "tests/libpipeline/backends/cpu/tuned.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

/// Writes layers as a quantiser leaves them: between a dequantiser and a quantiser.
struct QdqSketch : Sketch {
  explicit QdqSketch(ElementType byte_type) : type(byte_type) {}

  OperandIndex rounded(OperandIndex value, float step) {
    const auto zero = constant(random_bytes(type, {}, std::ilogb(step) + 99, 0.2F));
    return add("DequantizeLinear",
               {add("QuantizeLinear", {value, scalar(step), zero}), scalar(step), zero});
  }

  OperandIndex convolved(OperandIndex image, const Shape& filters, const Attributes& attributes) {
    const auto levels = constant(random_bytes(ElementType::Int8, filters, graph.names.size()));
    const auto zero = constant(Tensor::of<std::int8_t>({}, {0}));
    const auto bias = constant(
        converted(random_bytes(ElementType::Int8, {filters[0]}, 1, 0.02F), ElementType::Float32));
    return add("Conv", {image, add("DequantizeLinear", {levels, scalar(0x1p-8F), zero}), bias},
               attributes);
  }

  ElementType type;
};

std::ptrdiff_t quantise_steps(const Sketch& model) {
  std::istringstream names(implementations(model));
  return std::count(std::istream_iterator<std::string>(names), {}, "quantise");
}

QdqSketch inverted_residual(ElementType type, std::int64_t taps, std::int64_t width) {
  QdqSketch model(type);
  const auto x = model.rounded(model.input({2, 20, 9, 11}), 0x1p-6F);
  auto y = model.rounded(model.add("Relu", {model.convolved(x, {width, 20, 1, 1}, {})}), 0x1p-5F);
  y = model.convolved(y, {width, 1, taps, taps},
                      {{"group", width}, {"pads", Integers(4, taps / 2)}});
  y = model.rounded(model.add("Clip", {y, model.scalar(0), model.scalar(6)}), 0x1p-4F);
  y = model.rounded(model.convolved(y, {20, width, 1, 1}, {}), 0x1p-3F);
  model.output(model.rounded(model.add("Relu", {model.add("Add", {x, y})}), 0x1p-2F));
  return model;
}

TEST_CASE("a residual block has floats only at its two ends") {
  for (const ElementType type : {ElementType::UInt8, ElementType::Int8}) {
    for (const auto& [taps, width] : {std::pair(3, 37), {5, 16}, {9, 7}}) {
      const Sketch model = inverted_residual(type, taps, width);
      CHECK_EQ(implementations(model), "quantise int8 int8 int8 quantise");
      check_tuned(model, {0, 0, 0});
    }
  }
}

TEST_CASE("pools, joins and arithmetic between quantisers stay in bytes") {
  for (const ElementType type : {ElementType::UInt8, ElementType::Int8}) {
    QdqSketch model(type);
    const Attributes window{{"kernel_shape", Integers{2, 2}}, {"pads", Integers{1, 0, 0, 1}}};
    const auto x = model.rounded(model.input({2, 70, 8, 8}), 0x1p-6F);
    const auto largest = model.rounded(model.add("MaxPool", {x}, window), 0x1p-6F);
    const auto mean = model.rounded(model.add("AveragePool", {x}, window), 0x1p-5F);
    const auto both = model.rounded(model.add("Concat", {largest, mean}, {{"axis", 1}}), 0x1p-6F);
    const auto gate = model.rounded(model.add("GlobalAveragePool", {both}), 0x1p-7F);
    const auto gated = model.rounded(model.add("Mul", {both, gate}), 0x1p-7F);
    model.output(model.rounded(model.add("LeakyRelu", {gated}, {{"alpha", 0.25F}}), 0x1p-8F));
    CHECK_EQ(quantise_steps(model), 2);
    check_tuned(model, {0, 0, 0});
  }
}

TEST_CASE("a residual of another shape is added in a step of its own") {
  QdqSketch model(ElementType::UInt8);
  const auto addend = model.rounded(model.input({1, 24, 1, 1}), 0x1p-5F);
  const auto x = model.rounded(model.input({1, 3, 9, 9}), 0x1p-6F);
  const auto y = model.rounded(model.convolved(x, {24, 3, 3, 3}, {}), 0x1p-4F);
  model.output(model.rounded(model.add("Add", {y, addend}), 0x1p-3F));
  CHECK_EQ(quantise_steps(model), 3);
  check_tuned(model, {0, 0, 0});
}

TEST_CASE("a quantised model runs whole, cut and on workers") {
  check_all_ways(inverted_residual(ElementType::Int8, 3, 24));
}

}  // namespace
}  // namespace stagewise::test
