#include "graph/partition/typical_shapes.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"

namespace stagewise {

Shape typical_shape(const std::optional<Shape>& declared) {
  Shape shape = declared.value_or(Shape{free_size});
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == free_size) {
      shape[axis] = axis == 0 ? 1 : shape.size() == 4 ? 224 : shape.size() < 4 ? 128 : 16;
    }
  }
  return shape;
}

Facts typical_facts(const Graph& graph) {
  std::vector<Fact> inputs;
  for (const OperandIndex input : graph.inputs) {
    Fact& fact = inputs.emplace_back(graph.facts[input]);
    fact.shape = fact.is_sequence ? fact.shape : typical_shape(fact.shape);
  }
  Facts facts;
  try {
    facts = ShapeFlow(graph).resolve(graph, std::move(inputs));
  } catch (const Error&) {
    facts =
        graph.facts;  // The model does not take the guessed sizes, which is no fault of its own.
  }
  for (Fact& fact : facts) {
    fact.shape = fact.shape.value_or(Shape{1});
    std::ranges::replace(*fact.shape, free_size, 1);
  }
  return facts;
}

}  // namespace stagewise
