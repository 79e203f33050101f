#include "graph/ops/verify.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "graph/ops/registry.hpp"

namespace stagewise {
namespace {

/// Whether `stated` says all that `known` does.
bool includes(const Fact& stated, const Fact& known) {
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return wanted == free_size || size == wanted;
  };
  return stated.type == known.type && stated.is_sequence == known.is_sequence &&
         (!known.shape || (stated.shape && std::ranges::equal(*stated.shape, *known.shape, fits)));
}

void verify_operation(const Operation& operation, Facts& facts) {
  for (const auto& [attribute, body] : operation.bodies()) {
    if (body->inputs.size() < operation.captures.size()) {
      fail("{}: its body lacks what it captures", operation.label());
    }
    if (find_operator(operation) != nullptr) {
      verify(*body);
    }
  }
  const Operator* const rules = find_operator(operation);
  if (operation.outputs.empty() || (rules != nullptr && rules->produce && !operation.is_break)) {
    fail("{} was not simplified", operation.label());
  }
  const auto stated = mapped(operation.outputs, [&](OperandIndex output) { return facts[output]; });
  infer_outputs(operation, facts);
  for (std::size_t output = 0; output < stated.size(); ++output) {
    Fact& fact = facts[operation.outputs[output]];
    if (!includes(stated[output], fact)) {
      fail("{}: output {} is not what its inputs make it", operation.label(), output);
    }
    fact = stated[output];
  }
}

}  // namespace

void verify(const Graph& graph) {
  Table<OperandIndex, bool> is_made(graph.names.size());
  const auto make = [&](OperandIndex operand) {
    if (is_made[operand]) {
      fail("tensor {} is made twice", quote(graph.names[operand]));
    }
    is_made[operand] = true;
  };
  const auto read = [&](OperandIndex operand) {
    if (!is_made[operand]) {
      fail("tensor {} is read before it is made", quote(graph.names[operand]));
    }
  };
  std::ranges::for_each(graph.inputs, make);
  for (const OperandIndex operand : graph.names.indices()) {
    const Fact& fact = graph.facts[operand];
    if (fact.shape) {
      check_limits(fact.type, *fact.shape);
    }
    if (fact.value && !includes(fact, Fact::of(fact.value))) {
      fail("constant {} is not what it is said to be", quote(graph.names[operand]));
    }
    is_made[operand] = is_made[operand] || bool(fact.value);
  }
  Facts facts = graph.facts;
  for (const Operation& operation : graph.operations) {
    std::ranges::for_each(operation.reads(), read);
    std::ranges::for_each(operation.outputs, make);
    verify_operation(operation, facts);
  }
  std::ranges::for_each(graph.outputs, read);
}

}  // namespace stagewise
