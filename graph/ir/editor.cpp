#include "graph/ir/editor.hpp"

#include "graph/base/error.hpp"

namespace stagewise {

Editor::Editor(Graph& graph)
    : graph_(graph), links_(graph), old_(std::exchange(graph.operations, {})) {
  for (const std::string& name : graph.names) {
    names_.take(name);
  }
  for (const Operation& operation : old_) {
    names_.take(operation.name);
  }
}

const Operation* Editor::maker(OperandIndex operand, std::string_view type) const {
  const bool is_old = operand && operand.position() < links_.producer.size();
  const OperationIndex index = is_old ? links_.producer[operand] : OperationIndex();
  return index && old_[index].is(type) ? &old_[index] : nullptr;
}

const Operation* Editor::sole_reader(OperandIndex operand) const {
  const std::vector<OperationIndex>& readers = links_.consumers[operand];
  return readers.size() == 1 && !links_.is_output[operand] ? &old_[readers[0]] : nullptr;
}

OperandIndex Editor::operand(const Operation& origin, std::string_view role, Fact fact) {
  return graph_.add_operand(names_.take(fmt::format("{}/{}", origin.name, role)), std::move(fact));
}

OperandIndex Editor::add(const Operation& origin, std::string type,
                         std::vector<OperandIndex> inputs, Attributes attributes) {
  const OperandIndex output = operand(origin, type);
  graph_.operations.add({graph_.names[output],
                         "",
                         std::move(type),
                         origin.opset,
                         std::move(attributes),
                         std::move(inputs),
                         {output}});
  return output;
}

void Editor::stand_in_for(const Operation& origin) {
  graph_.names[last().outputs[0]].clear();
  last().outputs = origin.outputs;
}

}  // namespace stagewise
