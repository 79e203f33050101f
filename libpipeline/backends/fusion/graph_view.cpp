#include "libpipeline/backends/fusion/graph_view.hpp"

#include <algorithm>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/registry.hpp"

namespace stagewise {

GraphView::GraphView(const Graph& graph, const ShapeFlow& flow)
    : graph_(graph), links_(graph), taken_(graph.operations.size()) {
  for (const OperationIndex index : graph.operations.indices()) {
    taken_[index] = flow.includes(index) || graph.operations[index].is_break ||
                    find_operator(graph.operations[index]) == nullptr;
  }
}

bool GraphView::is_float(OperationIndex index) const {
  const Operation& candidate = operation(index);
  const auto holds_floats = [&](OperandIndex operand) {
    return operand && graph_.facts[operand].type == ElementType::Float32;
  };
  return is_free(index) && candidate.outputs.size() == 1 && holds_floats(candidate.outputs[0]) &&
         holds_floats(candidate.input(0)) && !has_legacy_broadcast(candidate);
}

OperationIndex GraphView::sole_reader(OperandIndex operand) const {
  const std::vector<OperationIndex>& readers = consumers(operand);
  const bool is_sole = readers.size() == 1 && !links_.is_output[operand] && is_free(readers[0]);
  return is_sole ? readers[0] : OperationIndex();
}

OperationIndex GraphView::sole_consumer(OperandIndex operand) const {
  const OperationIndex reader = sole_reader(operand);
  return reader && is_float(reader) ? reader : OperationIndex();
}

bool GraphView::stays_within(OperandIndex operand,
                             const std::vector<OperationIndex>& operations) const {
  return !links_.is_output[operand] &&
         std::ranges::all_of(consumers(operand), [&](OperationIndex reader) {
           return std::ranges::count(operations, reader) > 0;
         });
}

std::int64_t GraphView::rank(OperandIndex operand) const {
  const std::optional<Shape>& shape = graph_.facts[operand].shape;
  return shape ? std::ssize(*shape) : free_size;
}

std::optional<float> GraphView::scalar(OperandIndex operand, OperandIndex partner) const {
  const Tensor* const value = graph_.constant(operand);
  if (value == nullptr || value->type() != ElementType::Float32 || value->size() != 1 ||
      rank(operand) > std::max<std::int64_t>(rank(partner), 0)) {
    return std::nullopt;
  }
  return value->values<float>()[0];
}

OperandIndex other_input(const Operation& operation, OperandIndex known) {
  return operation.input(operation.input(0) == known ? 1 : 0);
}

}  // namespace stagewise
