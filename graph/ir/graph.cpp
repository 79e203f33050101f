#include "graph/ir/graph.hpp"

#include <memory_resource>
#include <set>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {

Fact Fact::of(Tensor value) {
  if (value && (value.items() != nullptr || is_absent(value))) {
    return {value.type(), std::nullopt, value, value.items() != nullptr, is_absent(value)};
  }
  return {value.type(), value.shape(), std::move(value)};
}

std::vector<std::pair<std::string, const Graph*>> Operation::bodies() const {
  std::vector<std::pair<std::string, const Graph*>> all;
  for (const auto& [attribute, value] : attributes.all()) {
    if (const auto* const graph = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      all.emplace_back(attribute, graph->get());
    }
  }
  return all;
}

const Graph& Operation::body(std::string_view attribute) const {
  return *attributes.required<std::shared_ptr<const Graph>>(attribute);
}

std::vector<OperandIndex> Operation::reads() const {
  std::vector<OperandIndex> operands = inputs;
  std::erase(operands, OperandIndex());
  operands.insert(operands.end(), captures.begin(), captures.end());
  return operands;
}

std::string Operation::label() const {
  return printable(type) + ' ' + quote(name);
}

OperandIndex Graph::add_operand(std::string name, Fact fact) {
  facts.add(std::move(fact));
  return names.add(std::move(name));
}

void Graph::note_removed(const Operation& operation, RemovedOperation::Reason reason) {
  removed.push_back({operation.name, operation.type, reason});
  for (const auto& [attribute, body] : operation.bodies()) {
    note_removed(*body, reason);
  }
}

void Graph::note_removed(const Graph& body, RemovedOperation::Reason reason) {
  removed.insert(removed.end(), body.removed.begin(), body.removed.end());
  for (const Operation& operation : body.operations) {
    note_removed(operation, reason);
  }
}

std::vector<std::string> Graph::names_of(const std::vector<OperandIndex>& operands) const {
  return mapped(operands, [&](OperandIndex operand) { return names[operand]; });
}

std::vector<OperandIndex> Graph::inputs_of(const std::vector<OperationIndex>& group) const {
  std::vector<OperandIndex> needed;
  std::set<OperandIndex> known;
  for (const OperationIndex index : group) {
    std::ranges::copy_if(operations[index].reads(), std::back_inserter(needed), [&](auto input) {
      return constant(input) == nullptr && known.insert(input).second;
    });
    known.insert(operations[index].outputs.begin(), operations[index].outputs.end());
  }
  return needed;
}

Links::Links(const Graph& graph)
    : producer(graph.names.size()), consumers(graph.names.size()), is_output(graph.names.size()) {
  for (const OperationIndex index : graph.operations.indices()) {
    const Operation& operation = graph.operations[index];
    for (const OperandIndex operand : operation.reads()) {
      consumers[operand].push_back(index);
    }
    for (const OperandIndex operand : operation.outputs) {
      producer[operand] = index;
    }
  }
  for (const OperandIndex operand : graph.outputs) {
    is_output[operand] = true;
  }
}

Graph extract(const Graph& graph, const std::vector<OperationIndex>& operations,
              const std::vector<OperandIndex>& inputs, const std::vector<OperandIndex>& outputs) {
  auto copies = mapped(operations, [&](OperationIndex index) { return graph.operations[index]; });
  return extract(graph, std::move(copies), inputs, outputs);
}

Graph extract(const Graph& graph, std::vector<Operation> operations,
              const std::vector<OperandIndex>& inputs, const std::vector<OperandIndex>& outputs) {
  Graph part;
  part.operations.reserve(operations.size());
  // Its nodes go all at once, which leaves no holes between those of the new graph.
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<std::size_t, OperandIndex> copies(operations.size(), &arena);
  const auto translate = [&](std::vector<OperandIndex> operands) {
    for (OperandIndex& operand : operands) {
      if (operand) {
        OperandIndex& copy = copies[operand.position()];
        copy = copy ? copy : part.add_operand(graph.names[operand], graph.facts[operand]);
        operand = copy;
      }
    }
    return operands;
  };

  part.inputs = translate(inputs);
  for (Operation& operation : operations) {
    operation.inputs = translate(std::move(operation.inputs));
    operation.captures = translate(std::move(operation.captures));
    operation.outputs = translate(std::move(operation.outputs));
    part.operations.add(std::move(operation));
  }
  part.outputs = translate(outputs);
  return part;
}

}  // namespace stagewise
