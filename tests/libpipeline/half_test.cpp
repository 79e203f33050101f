// Models in float16 and bfloat16, which compute in float32.

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"

namespace stagewise::test {
namespace {

/// Rows of a table, a product and a softmax. Its numbers are exact in `rounding`.
Sketch classifier(ElementType type, ElementType rounding) {
  const auto numbers = [&](const Shape& shape) {
    return converted(converted(random_floats(shape, 1), rounding), type);
  };
  Sketch model;
  const auto rows = model.named(
      "rows", "Gather", {model.constant(numbers({9, 64})), model.input("ids", integers({7, 2}))});
  const auto sum = model.named("sum", "Add", {rows, model.input("x", numbers({2, 64}))});
  const auto scores = model.named("scores", "MatMul", {sum, model.constant(numbers({64, 5}))});
  model.output(scores);
  model.output(model.named("y", "Softmax", {scores}));
  return model;
}

TEST_CASE(
    "a 16-bit model runs on the tuned kernels, and rounds only its outputs, however it is cut") {
  for (const ElementType type : {ElementType::Float16, ElementType::BFloat16}) {
    const Sketch model = classifier(type, type);
    const Sketch wide = classifier(ElementType::Float32, type);
    Tensors expected = load_sketch(wide).run(wide.request);
    for (auto& [name, tensor] : expected) {
      tensor = converted(tensor, type);
    }
    for (const Options& options : {Options(), Options{.cuts = {"sum"}}, Options{.stages = 4}}) {
      Pipeline pipeline = load_sketch(model, options);
      pipeline.start_profiling();
      CHECK_RIGHT(pipeline.run(model.request), expected, {0, 0, 0});
      const Report report = pipeline.report();
      CHECK_EQ(std::ranges::count(report.nodes, "matmul", &Report::Node::implementation), 1);
    }
  }
}

TEST_CASE("GELU is one kernel though its constants are rounded to float16") {
  Sketch model;
  const auto half = [&](float value) {
    return model.constant(converted(Tensor::of<float>({}, {value}), ElementType::Float16));
  };
  const auto x = model.input(converted(random_floats({50}, 1), ElementType::Float16));
  const auto gate =
      model.add("Add", {model.add("Erf", {model.add("Div", {x, half(std::sqrt(2.0F))})}), half(1)});
  model.output(model.named("y", "Mul", {model.add("Mul", {x, gate}), half(0.5F)}));
  Pipeline pipeline = load_sketch(model);
  pipeline.start_profiling();
  CHECK_RIGHT(pipeline.run(model.request).at("y"),
              evaluate_one("Gelu", {model.request.begin()->second}));
  const Report report = pipeline.report();
  CHECK_EQ(std::ranges::count(report.nodes, "pointwise", &Report::Node::implementation), 1);
}

TEST_CASE("a model's own cast to 16 bits still rounds") {
  Sketch model;
  const auto to = [](ElementType type) {
    return Attributes{{"to", static_cast<std::int64_t>(type)}};
  };
  const auto narrow =
      model.add("Cast", {model.input("x", floats({1.0001F, 1e6F}))}, to(ElementType::Float16));
  model.output(model.named("y", "Cast", {model.add("Neg", {narrow})}, to(ElementType::Float32)));
  CHECK_RIGHT(load_sketch(model).run(model.request).at("y"), floats({-1, -INFINITY}), {0, 0, 0});
}

}  // namespace
}  // namespace stagewise::test
