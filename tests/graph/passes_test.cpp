#include "graph/passes/passes.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// The first operand that is read before it exists; empty if there is none.
std::string first_unmade(const Graph& graph) {
  Table<OperandIndex, bool> made(graph.names.size());
  for (const OperandIndex input : graph.inputs) {
    made[input] = true;
  }
  for (const Operation& operation : graph.operations) {
    for (const OperandIndex operand : operation.reads()) {
      if (!made[operand] && graph.constant(operand) == nullptr) {
        return graph.names[operand];
      }
    }
    for (const OperandIndex operand : operation.outputs) {
      made[operand] = true;
    }
  }
  return "";
}

std::vector<std::string> node_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Operation& operation : graph.operations) {
    names.push_back(operation.name);
  }
  return names;
}

TEST_CASE("the passes order, prune and fold, and each keeps the graph sound and its meaning") {
  Sketch model;
  const auto x = model.input("x", random_floats({2, 3}, 1));
  const auto scale = model.add("Mul", {model.weights({3}), model.scalar(2)});
  const auto shape = model.add("Concat", {model.add("Shape", {x}), model.list({1})}, {{"axis", 0}});
  model.named("dead", "Exp", {x});
  model.output(model.named("second", "Reshape", {model.named("first", "Add", {x, scale}), shape}));
  const Tensor expected = model.expected().at("second");

  Graph graph = model.graph;
  std::reverse(graph.operations.begin(), graph.operations.end());
  REQUIRE_NE(first_unmade(graph), "");
  for (const Pass& pass : all_passes()) {
    pass(graph);
    CHECK_EQ(first_unmade(graph), "");
    CHECK_RIGHT(evaluate_graph(graph, {model.request.at("x")})[0], expected);
  }
  CHECK_EQ(quote_all(node_names(graph)), R"("first", "second")");
  CHECK_EQ(graph.names.size(), 5);
}

TEST_CASE("a constant that would grow large is left to be computed") {
  Sketch model;
  model.output(model.named("big", "Expand", {model.scalar(1), model.list({4096, 4096})}));
  CHECK_EQ(quote_all(node_names(model.simplified())), R"("big")");
}

TEST_CASE("free sizes pass through the shape rules, and are fixed for each request") {
  Sketch model;
  const auto x = model.input("x", random_floats({2, 5, 6}, 1), Shape{free_size, free_size, 6});
  const auto product = model.add("MatMul", {x, model.weights({6, 10})});
  const auto leading = model.add("Shape", {x}, {{"end", 2}});
  const auto shape = model.add("Concat", {leading, model.list({2, 5})}, {{"axis", 0}});
  model.output(product);
  model.output(model.add("Reshape", {product, shape}));

  const Graph graph = model.simplified();
  CHECK_EQ(to_string(*graph.facts[graph.outputs[0]].shape), "[?, ?, 10]");
  CHECK_EQ(to_string(*graph.facts[graph.outputs[1]].shape), "[?, ?, ?, ?]");
  const ShapeFlow flow(graph);
  CHECK_FALSE(flow.steers(graph.inputs[0]));
  const Facts facts = flow.resolve(graph, {{ElementType::Float32, Shape{3, 7, 6}}});
  CHECK_EQ(to_string(*facts[graph.outputs[1]].shape), "[3, 7, 2, 5]");
}

TEST_CASE("a cycle is reported with its path") {
  Sketch model;
  const auto x = model.input({2});
  const auto c =
      model.named("c", "Abs", {model.named("b", "Neg", {model.named("a", "Add", {x, x})})});
  model.graph.operations[OperationIndex(0)].inputs[1] = c;
  model.output(c);
  CHECK_REFUSED(model.simplified(), R"(cycle: Abs "c" -> Add "a" -> Neg "b" -> Abs "c")");
}

TEST_CASE("a chain too long for any recursion is ordered") {
  constexpr std::size_t length = 200'000;
  Sketch model;
  OperandIndex last = model.input({1});
  for (std::size_t link = 0; link < length; ++link) {
    last = model.add("Neg", {last});
  }
  model.output(last);
  std::reverse(model.graph.operations.begin(), model.graph.operations.end());
  prune(model.graph);
  CHECK_EQ(model.graph.operations.size(), length);
  CHECK_EQ(first_unmade(model.graph), "");
}

}  // namespace
}  // namespace stagewise::test
