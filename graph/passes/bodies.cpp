#include "graph/passes/bodies.hpp"

#include <algorithm>

#include "graph/base/at_exit.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/registry.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

Graph simplified(Graph body, const std::vector<Fact>& inputs) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    body.facts[body.inputs[input]] = inputs[input];
  }
  simplify(body);
  return body;
}

/// A branch that is not taken need not suit the shapes and values at hand. Then it is simplified
/// for their types alone, and fails only if it runs. So are the bodies within it, at once, since
/// two tries at each level would take time that is exponential in the depth.
Graph specialised(const Graph& body, std::vector<Fact> inputs) {
  thread_local int second_tries = 0;
  try {
    if (second_tries == 0) {
      return simplified(body, inputs);
    }
  } catch (const Error&) {
    if (std::ranges::none_of(inputs, [](const Fact& fact) { return fact.shape.has_value(); })) {
      throw;
    }
  }
  for (Fact& fact : inputs) {
    fact = {.type = fact.type, .is_sequence = fact.is_sequence, .is_optional = fact.is_optional};
  }
  ++second_tries;
  const AtExit done([] { --second_tries; });
  return simplified(body, inputs);
}

/// Drops the captures that no body needs from outside any more.
void drop_captures(Operation& operation, std::map<std::string, Graph>& bodies) {
  const std::size_t count = operation.captures.size();
  std::vector<bool> is_needed(count);
  for (const auto& [attribute, body] : bodies) {
    const Links links(body);
    for (std::size_t capture = 0; capture < count; ++capture) {
      const OperandIndex input = body.inputs[body.inputs.size() - count + capture];
      const bool is_read = !links.consumers[input].empty() || links.is_output[input];
      is_needed[capture] = is_needed[capture] || (is_read && body.constant(input) == nullptr);
    }
  }
  const auto keep_needed = [&](std::vector<OperandIndex>& operands) {
    const std::vector last(operands.end() - static_cast<std::ptrdiff_t>(count), operands.end());
    operands.resize(operands.size() - count);
    for (std::size_t capture = 0; capture < count; ++capture) {
      if (is_needed[capture]) {
        operands.push_back(last[capture]);
      }
    }
  };
  keep_needed(operation.captures);
  for (auto& [attribute, body] : bodies) {
    keep_needed(body.inputs);
  }
}

}  // namespace

void simplify_bodies(Operation& operation, const Facts& facts) {
  const Operator* const rules = find_operator(operation);
  if (rules == nullptr || !rules->body_inputs) {
    return;
  }
  std::map<std::string, Graph> bodies;
  for (const auto& entry : operation.bodies()) {
    const auto specialise = [&] {
      const Graph& body = *entry.second;
      std::vector<Fact> inputs = rules->body_inputs(Call(operation, facts), body);
      if (inputs.size() + operation.captures.size() != body.inputs.size()) {
        fail("its body has {} inputs, but gets {}", body.inputs.size() - operation.captures.size(),
             inputs.size());
      }
      for (const OperandIndex captured : operation.captures) {
        inputs.push_back(facts[captured]);
      }
      return specialised(body, std::move(inputs));
    };
    bodies[entry.first] = within(operation, specialise);
  }
  drop_captures(operation, bodies);
  for (auto& [attribute, body] : bodies) {
    operation.attributes.set(attribute, std::make_shared<const Graph>(std::move(body)));
  }
}

std::optional<std::vector<Operation>> inline_decided_branch(Graph& graph,
                                                            const Operation& operation) {
  if (!operation.is("If") || find_operator(operation) == nullptr ||
      graph.constant(operation.input(0)) == nullptr) {
    return std::nullopt;
  }
  const std::string taken(
      within(operation, [&] { return taken_branch(Call(operation, graph.facts)); }));
  Graph branch = within(operation, [&] { return operation.body(taken); });
  if (branch.inputs.size() != operation.captures.size() ||
      branch.outputs.size() < operation.outputs.size()) {
    return std::nullopt;  // The operator's own rules say what is wrong.
  }
  prune(branch);
  graph.removed.insert(graph.removed.end(), branch.removed.begin(), branch.removed.end());
  for (const auto& [attribute, other] : operation.bodies()) {
    if (attribute != taken) {
      graph.note_removed(*other, RemovedOperation::Reason::Unused);
    }
  }
  Table<OperandIndex, OperandIndex> outer(branch.names.size());
  for (std::size_t input = 0; input < branch.inputs.size(); ++input) {
    outer[branch.inputs[input]] = operation.captures[input];
  }
  for (const OperandIndex operand : branch.names.indices()) {
    if (const std::string& name = branch.names[operand]; !outer[operand]) {
      outer[operand] =
          graph.add_operand(name.empty() ? "" : operation.name + '/' + name, branch.facts[operand]);
    }
  }
  std::vector<Operation> operations(branch.operations.begin(), branch.operations.end());
  for (Operation& inner : operations) {
    for (auto* const operands : {&inner.inputs, &inner.captures, &inner.outputs}) {
      for (OperandIndex& operand : *operands) {
        operand = operand ? outer[operand] : operand;
      }
    }
  }
  for (std::size_t output = 0; output < operation.outputs.size(); ++output) {
    operations.push_back({.name = operation.name,
                          .type = "Identity",
                          .opset = operation.opset,
                          .inputs = {outer[branch.outputs[output]]},
                          .outputs = {operation.outputs[output]}});
  }
  return operations;
}

}  // namespace stagewise
