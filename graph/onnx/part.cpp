#include "graph/onnx/part.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/ir/names.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/passes.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

/// The `Fallback` for operations that will not run. Many an operator, such as `Cast`, has a type
/// that does not depend on the input which we cannot read.
bool infer_types_only(Graph& graph, Operation& operation) {
  const Operator* const rules = find_operator(operation);
  try {
    if (rules != nullptr && !rules->facts) {
      const Types types = rules->types(Call(operation, graph.facts));
      for (std::size_t output = 0; output < operation.outputs.size(); ++output) {
        graph.facts[operation.outputs[output]] = {types[std::min(output, types.size() - 1)]};
      }
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// What the operations before `operand` make of it, as far as we have them; or else what the file
/// says. Nothing that is wrong with those operations matters, since they will not run.
Fact fact_as_input(const Model& model, OperandIndex operand) {
  const std::string& name = model.graph.names[operand];
  Graph before = model.graph;
  before.outputs = {operand};
  Fact fact;
  try {
    simplify(before, infer_types_only);
    fact = before.facts[before.outputs[0]];
  } catch (const Error&) {
    fact = {};
  }
  if (const auto stated = model.annotations.find(name);
      !fact.shape && stated != model.annotations.end() &&
      (fact.type == ElementType::Undefined || fact.type == stated->second.type)) {
    fact = stated->second;
  }
  if (fact.type == ElementType::Undefined) {
    fail("tensor {} cannot be an input: the file does not give its type, and it cannot be inferred",
         quote(name));
  }
  return {fact.type, fact.shape, {}, fact.is_sequence, fact.is_optional};
}

std::vector<OperandIndex> find_all(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<OperandIndex> operands;
  for (const std::string& name : names) {
    const OperandIndex operand = find_operand(graph, name);
    if (std::ranges::count(operands, operand) == 0) {
      operands.push_back(operand);
    }
  }
  return operands;
}

/// Whatever made the operand goes on to make one that nothing reads.
void detach(Graph& graph, OperandIndex operand) {
  const OperandIndex unread = graph.add_operand("");
  for (Operation& operation : graph.operations) {
    std::ranges::replace(operation.outputs, operand, unread);
  }
}

}  // namespace

void take_part(Model& model, const std::vector<std::string>& inputs,
               const std::vector<std::string>& outputs) {
  if (inputs.empty() && outputs.empty()) {
    return;
  }
  Graph& graph = model.graph;
  const std::vector<OperandIndex> named = find_all(graph, inputs);
  graph.outputs = outputs.empty() ? graph.outputs : find_all(graph, outputs);
  const auto facts = mapped(named, [&](OperandIndex input) { return fact_as_input(model, input); });
  for (std::size_t input = 0; input < named.size(); ++input) {
    detach(graph, named[input]);
    graph.facts[named[input]] = facts[input];
  }

  std::set<OperandIndex> needed(graph.outputs.begin(), graph.outputs.end());
  for (const OperationIndex operation : order_operations(graph)) {
    const std::vector<OperandIndex> reads = graph.operations[operation].reads();
    needed.insert(reads.begin(), reads.end());
  }
  const auto is_named = [&](OperandIndex operand) {
    return std::ranges::count(named, operand) > 0;
  };
  for (const OperandIndex own : std::exchange(graph.inputs, named)) {
    if (!is_named(own) && needed.contains(own)) {
      graph.inputs.push_back(own);
    } else if (!is_named(own)) {
      model.unused_inputs[graph.names[own]] = graph.facts[own];
    }
  }
  std::erase_if(model.optional_inputs,
                [&](const OptionalInput& input) { return is_named(input.operand); });
}

}  // namespace stagewise
