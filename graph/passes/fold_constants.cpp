#include "graph/inference.hpp"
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
  const std::int64_t bytes = bytes_of(operation.outputs, facts);
  return operation.inputs.empty() || bytes <= always_folded_bytes ||
         bytes <= largest_growth * bytes_of(operation.reads(), facts);
}

}  // namespace

void fold_constants(Graph& graph) {
  Table<OperationIndex, Operation> remaining;
  for (Operation& operation : graph.operations) {
    infer_outputs(operation, graph.facts);
    if (can_evaluate(operation, graph.facts) && is_worth_keeping(operation, graph.facts)) {
      evaluate_outputs(operation, graph.facts);
    } else {
      remaining.add(std::move(operation));
    }
  }
  graph.operations = std::move(remaining);
}

}  // namespace stagewise
