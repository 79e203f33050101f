#include "graph/ops/inference.hpp"

#include <algorithm>

#include "graph/ops/registry.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

void check_arity(std::string_view what, std::size_t count, Arity arity) {
  if (count < arity.least) {
    fail("it has {} {}, but needs at least {}", count, what, arity.least);
  }
  if (count > arity.most) {
    fail("it has {} {}, but takes at most {}", count, what, arity.most);
  }
}

template <typename Test>
bool all_inputs(const Call& call, const Test& test) {
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    if (call.has(input) && !test(call.fact(input))) {
      return false;
    }
  }
  return true;
}

bool has_fixed_shape(const Fact& fact) {
  return fact.shape && is_fixed(*fact.shape);
}

bool passes_container(const Call& call) {
  return call.operation().is("Identity") && call.fact(0).is_container();
}

std::vector<Tensor> produce_outputs(const Operation& operation, const Facts& facts,
                                    const BodyRunner& runner) {
  const Operator& rules = *find_operator(operation);
  const Call call(operation, facts);
  if (passes_container(call)) {
    return {call.value(0)};
  }
  if (rules.produce) {
    return rules.produce(call, [&](std::string_view attribute, std::vector<Tensor> inputs) {
      for (const OperandIndex captured : operation.captures) {
        inputs.push_back(facts[captured].value);
      }
      return runner ? runner(attribute, std::move(inputs))
                    : evaluate_graph(operation.body(attribute), inputs);
    });
  }
  auto outputs = mapped(operation.outputs, [&](OperandIndex output) {
    return allocate_tensor(facts[output].type, facts[output].shape.value());
  });
  rules.fill(call, outputs);
  return outputs;
}

void apply_rules(const Operator& rules, const Operation& operation, Facts& facts) {
  const Call call(operation, facts);
  check_arity("inputs", operation.inputs.size(), rules.inputs);
  check_arity("outputs", operation.outputs.size(), rules.outputs);
  for (std::size_t input = 0; input < rules.inputs.least; ++input) {
    call.fact(input);
  }
  if (!all_inputs(call, [](const Fact& fact) { return fact.type != ElementType::Undefined; })) {
    return;
  }
  if (passes_container(call) || rules.facts) {
    const std::vector<Fact> made = rules.facts ? rules.facts(call) : std::vector{call.fact(0)};
    check_arity("outputs", operation.outputs.size(), {0, made.size()});
    for (std::size_t output = 0; output < operation.outputs.size(); ++output) {
      const Fact& fact = made[output];
      if (fact.type == ElementType::Undefined) {
        continue;  // A body ends in an operator that we lack, whose type a backend may have told.
      }
      facts[operation.outputs[output]] = {
          fact.type, fact.shape, {}, fact.is_sequence, fact.is_optional};
    }
    return;
  }
  if (!all_inputs(call, [](const Fact& fact) { return !fact.is_container(); })) {
    fail("it takes tensors, and an input is a sequence or an optional");
  }
  const Types types = rules.types(call);
  const bool ranks_known = all_inputs(call, [](const Fact& fact) { return fact.shape; });
  const Shapes shapes = ranks_known ? rules.shapes(call) : Shapes();

  for (std::size_t output = 0; output < operation.outputs.size(); ++output) {
    Fact& fact = facts[operation.outputs[output]];
    fact = {.type = types[std::min(output, types.size() - 1)]};
    if (!shapes.empty()) {
      fact.shape = shapes[std::min(output, shapes.size() - 1)];
      check_limits(fact.type, *fact.shape);
    }
  }
}

}  // namespace

void infer_outputs(const Operation& operation, Facts& facts) {
  if (const Operator* const rules = find_operator(operation)) {
    within(operation, [&] { apply_rules(*rules, operation, facts); });
  }
}

bool can_evaluate(const Operation& operation, const Facts& facts) {
  const Operator* const rules = find_operator(operation);
  if (rules == nullptr || rules->is_random || rules->facts) {
    return false;
  }
  const auto is_enough = [&](const Fact& fact) {
    return rules->data_use == DataUse::ShapeOnly ? has_fixed_shape(fact) : bool(fact.value);
  };
  return all_inputs(Call(operation, facts), is_enough);
}

void evaluate_outputs(const Operation& operation, Facts& facts, const BodyRunner& runner) {
  std::vector<Tensor> outputs =
      within(operation, [&] { return produce_outputs(operation, facts, runner); });
  for (std::size_t output = 0; output < operation.outputs.size(); ++output) {
    facts[operation.outputs[output]] = Fact::of(self_contained(outputs.at(output)));
  }
}

Tensor evaluate_operator(std::string type, const std::vector<Tensor>& inputs,
                         Attributes attributes) {
  Operation operation{
      .type = std::move(type), .opset = newest_opset, .attributes = std::move(attributes)};
  Facts facts;
  operation.inputs = mapped(inputs, [&](const Tensor& input) {
    return input ? facts.add(Fact::of(input)) : OperandIndex();
  });
  operation.outputs.push_back(facts.add({}));
  apply_rules(*find_operator(operation), operation, facts);
  return produce_outputs(operation, facts, {})[0];
}

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::vector<Tensor>& inputs) {
  Facts facts = graph.facts;
  for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
    facts[graph.inputs[input]] = Fact::of(inputs.at(input));
  }
  for (const Operation& operation : graph.operations) {
    if (find_operator(operation) == nullptr) {
      fail("operator {} is not supported", describe_missing_operator(operation));
    }
    if (!find_operator(operation)->facts) {
      infer_outputs(operation, facts);
    }
    evaluate_outputs(operation, facts);
  }
  return mapped(graph.outputs, [&](OperandIndex output) { return facts[output].value; });
}

ShapeFlow::ShapeFlow(const Graph& graph)
    : steers_(graph.names.size()), includes_(graph.operations.size()) {
  for (std::size_t position = graph.operations.size(); position-- > 0;) {
    const OperationIndex index(position);
    const Operation& operation = graph.operations[index];
    const Operator* const rules = find_operator(operation);
    if (rules == nullptr || operation.is_break) {
      continue;
    }
    if (rules->data_use == DataUse::ShapeOnly) {
      includes_[index] = true;
      continue;
    }
    includes_[index] =
        std::ranges::any_of(operation.outputs, [&](OperandIndex output) { return steers(output); });
    for (std::size_t input = 0; input < operation.inputs.size(); ++input) {
      const bool is_needed =
          includes(index) || std::ranges::count(rules->shaping_inputs, input) > 0;
      if (is_needed && operation.inputs[input]) {
        steers_[operation.inputs[input]] = true;
      }
    }
  }
}

Facts ShapeFlow::resolve(const Graph& graph, std::vector<Fact> inputs) const {
  Facts facts = graph.facts;
  for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
    facts[graph.inputs[input]] = std::move(inputs[input]);
  }
  for (const OperationIndex index : graph.operations.indices()) {
    const Operation& operation = graph.operations[index];
    infer_outputs(operation, facts);
    if (includes(index) && can_evaluate(operation, facts)) {
      evaluate_outputs(operation, facts);
    }
  }
  return facts;
}

}  // namespace stagewise
