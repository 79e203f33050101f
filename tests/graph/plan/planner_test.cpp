#include "graph/partition/planner.hpp"

#include "graph/plan/order.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

Plan plan_of(const Sketch& model, const CutOptions& options) {
  return make_plan(model.simplified(), {make_cpu_backend()}, options).plan;
}

/// "a b | c" for nodes a and b in one subgraph and c in the next.
std::string outline(const Plan& plan) {
  std::string text;
  for (const Subgraph& subgraph : plan.subgraphs) {
    text += text.empty() ? "" : " |";
    for (const std::string& node : subgraph.nodes) {
      text += (text.empty() ? "" : " ") + node;
    }
  }
  return text;
}

/// Layers c0 r0, c1 r1 and so on, each a convolution with a square kernel and a Relu.
Sketch convolutions(const Integers& kernels, const Shape& declared = {1, 64, 32, 32}) {
  Sketch model;
  OperandIndex last = model.input("x", Tensor(ElementType::Float32, {1, 64, 32, 32}), declared);
  for (std::size_t layer = 0; layer < kernels.size(); ++layer) {
    const auto weights = model.weights({64, 64, kernels[layer], kernels[layer]});
    last = model.named(fmt::format("c{}", layer), "Conv", {last, weights},
                       {{"auto_pad", "SAME_UPPER"}});
    last = model.named(fmt::format("r{}", layer), "Relu", {last});
  }
  model.output(last);
  return model;
}

TEST_CASE("stages are balanced on cost, and split no fusion group") {
  for (const Shape& declared : {Shape{1, 64, 32, 32}, Shape{free_size, 64, free_size, free_size}}) {
    const Sketch model = convolutions({5, 3, 3, 3}, declared);
    CHECK_EQ(outline(plan_of(model, {})), "c0 r0 c1 r1 c2 r2 c3 r3");
    CHECK_EQ(outline(plan_of(model, {.stages = 2})), "c0 r0 | c1 r1 c2 r2 c3 r3");
    CHECK_EQ(outline(plan_of(model, {.stages = 9})), "c0 r0 | c1 r1 | c2 r2 | c3 r3");
  }
}

TEST_CASE("a named cut is honoured, inside a fusion group too, and counts towards the stages") {
  const Sketch model = convolutions({3, 3, 3});
  CHECK_EQ(outline(plan_of(model, {.cuts = {"c0"}})), "c0 | r0 c1 r1 c2 r2");
  CHECK_EQ(outline(plan_of(model, {.stages = 1, .cuts = {"r1", "r0"}})), "c0 r0 | c1 r1 | c2 r2");
  CHECK_EQ(outline(plan_of(model, {.stages = 3, .cuts = {"r1"}})), "c0 r0 | c1 r1 | c2 r2");
  CHECK_EQ(outline(plan_of(model, {.cuts = {"x", "r2"}})), "c0 r0 c1 r1 c2 r2");
  CHECK_REFUSED(plan_of(model, {.cuts = {"nothing"}}), "cannot cut at \"nothing\"");
  CHECK_REFUSED(plan_of(model, {.cuts = {"t1"}}), "it is a constant");
}

TEST_CASE("global names map to every port that needs them") {
  Sketch model;
  const auto x = model.input("x", floats({1}));
  model.input("unused", floats({1}));
  const auto a = model.named("a", "Relu", {x});
  const auto b = model.named("b", "Neg", {a});
  model.output(model.named("y", "Sum", {a, b, x, a}));
  model.output(b);
  model.output(x);

  const Plan plan = plan_of(model, {.stages = 3});
  REQUIRE_EQ(outline(plan), "a | b | y");
  const auto port = [](std::size_t subgraph, std::size_t index) {
    return Port{SubgraphIndex(subgraph), index};
  };
  CHECK(plan.inputs.at("x") == std::vector{port(0, 0), port(2, 2)});
  CHECK(plan.inputs.at("unused").empty());
  CHECK(plan.subgraphs[SubgraphIndex(0)].outputs[0].consumers ==
        std::vector{port(1, 0), port(2, 0)});
  for (const auto& entry : plan.outputs) {
    const OutputPort& source = plan.subgraphs[entry.second.subgraph].outputs[entry.second.index];
    CHECK_EQ(source.name, entry.first);
    CHECK(source.is_result);
  }
  CHECK_EQ(plan.outputs.size(), 3);
}

TEST_CASE("subgraphs are ordered by their edges, and a cycle among them is found") {
  Plan plan;
  plan.subgraphs.add({});
  plan.subgraphs.add({.outputs = {{.consumers = {{SubgraphIndex(0)}}}}});
  CHECK(order_subgraphs(plan) == std::vector{SubgraphIndex(1), SubgraphIndex(0)});
  plan.subgraphs[SubgraphIndex(0)].outputs = {{.consumers = {{SubgraphIndex(1)}}}};
  CHECK_REFUSED(order_subgraphs(plan), "stage 0 -> stage 1 -> stage 0");
}

TEST_CASE("all missing operators are listed at once, but not those that no output needs") {
  Sketch model;
  const auto x = model.input({1});
  model.add("Unneeded", {x});
  const auto twice = model.add("Frobnicate", {model.named("first", "Frobnicate", {x})});
  model.output(model.named("other", "Wibble", {model.add("Relu", {twice})}));
  CHECK_EQ(error_of([&] { plan_of(model, {}); }),
           "the cpu backend does not support these operators:\n"
           "  Frobnicate, in node \"first\" and 1 more\n"
           "  Wibble, in node \"other\"\n"
           "ONNX Runtime may have them: try --backend cpu,ort, or those backends on the module");
}

}  // namespace
}  // namespace stagewise::test
