#include "graph/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/bodies.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

/// A result may be this large, or as many times larger than its inputs as a cast can make it.
/// Anything bigger is cheaper to compute for each request than to keep.
constexpr std::int64_t always_folded_bytes = std::int64_t{16} << 20;
constexpr std::int64_t largest_growth = 8;

std::int64_t bytes_of(const std::vector<OperandIndex>& operands, const Facts& facts) {
  std::int64_t bytes = 0;
  for (const OperandIndex operand : operands) {
    bytes += checked_byte_count(facts[operand].type, facts[operand].shape.value());
  }
  return bytes;
}

bool is_worth_keeping(const Operation& operation, const Facts& facts) {
  if (operation.inputs.empty() || find_operator(operation)->produce) {
    return true;
  }
  const std::int64_t bytes = bytes_of(operation.outputs, facts);
  return bytes <= always_folded_bytes ||
         bytes <= largest_growth * bytes_of(operation.reads(), facts);
}

/// Adds the operation to the graph, unless its outputs can be constants.
void add_folded(Graph& graph, Operation operation) {
  if (std::optional<std::vector<Operation>> branch = inline_decided_branch(graph, operation)) {
    for (Operation& inner : *branch) {
      add_folded(graph, std::move(inner));
    }
    return;
  }
  simplify_bodies(operation, graph.facts);
  infer_outputs(operation, graph.facts);
  if (can_evaluate(operation, graph.facts) && is_worth_keeping(operation, graph.facts)) {
    evaluate_outputs(operation, graph.facts);
    graph.note_removed(operation, RemovedOperation::Reason::Constant);
  } else {
    mark_if_break(operation, graph.facts);
    graph.operations.add(std::move(operation));
  }
}

}  // namespace

void fold_constants(Graph& graph) {
  for (Operation& operation : std::exchange(graph.operations, {})) {
    add_folded(graph, std::move(operation));
  }
}

}  // namespace stagewise
