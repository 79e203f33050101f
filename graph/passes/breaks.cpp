#include <algorithm>

#include "graph/ops/registry.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

bool is_settled(const Fact& fact) {
  return fact.value || fact.follows_shapes;
}

bool breaks(const Operation& operation, const Operator& rules, const Facts& facts) {
  const auto depends_on_data = [&](std::size_t input) {
    return operation.input(input) && !is_settled(facts[operation.input(input)]);
  };
  // A schedule's memory has no room for characters.
  const auto is_text = [&](OperandIndex operand) {
    return operand && facts[operand].type == ElementType::String;
  };
  return rules.produce || std::ranges::any_of(operation.inputs, is_text) ||
         std::ranges::any_of(operation.outputs, is_text) ||
         std::ranges::any_of(rules.shaping_inputs, depends_on_data) ||
         (operation.input(0) && facts[operation.input(0)].is_container());
}

}  // namespace

void mark_if_break(Operation& operation, Facts& facts) {
  const Operator* const rules = find_operator(operation);
  if (rules == nullptr) {
    return;
  }
  operation.is_break = breaks(operation, *rules, facts);
  const bool follows_shapes = !operation.is_break && !rules->is_random &&
                              (rules->data_use == DataUse::ShapeOnly ||
                               std::ranges::all_of(operation.reads(), [&](OperandIndex input) {
                                 return is_settled(facts[input]);
                               }));
  for (const OperandIndex output : operation.outputs) {
    facts[output].follows_shapes = follows_shapes;
  }
}

void order_around_breaks(Graph& graph) {
  Table<OperandIndex, std::size_t> breaks_before(graph.names.size());
  std::map<std::pair<std::size_t, bool>, std::vector<Operation>> levels;
  for (Operation& operation : std::exchange(graph.operations, {})) {
    std::size_t level = 0;
    for (const OperandIndex input : operation.reads()) {
      level = std::max(level, breaks_before[input]);
    }
    for (const OperandIndex output : operation.outputs) {
      breaks_before[output] = level + (operation.is_break ? 1 : 0);
    }
    levels[{level, operation.is_break}].push_back(std::move(operation));
  }
  for (auto& [level, operations] : levels) {
    for (Operation& operation : operations) {
      graph.operations.add(std::move(operation));
    }
  }
}

}  // namespace stagewise
