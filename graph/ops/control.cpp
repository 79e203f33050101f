// If and Loop.

#include "graph/ops/control.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"

namespace stagewise {
namespace {

bool is_true(const Tensor& condition) {
  if (condition.type() != ElementType::Bool || condition.size() != 1) {
    fail("the condition is {}, but must be one bool",
         describe(condition.type(), condition.shape()));
  }
  return condition.values<bool>()[0];
}

std::vector<Fact> if_facts(const Call& call) {
  const std::size_t count = call.operation().outputs.size();
  std::vector<Fact> facts = outputs_of(call.operation().body("then_branch"), count);
  const std::vector<Fact> others = outputs_of(call.operation().body("else_branch"), count);
  for (std::size_t output = 0; output < count; ++output) {
    Fact& fact = facts[output];
    const Fact& other = others[output];
    require_alike(fact, other, fmt::format("output {} of its two branches", output));
    fact.is_optional = fact.is_optional || other.is_optional;
    if (fact.shape && other.shape && fact.shape->size() == other.shape->size()) {
      std::ranges::transform(*fact.shape, *other.shape, fact.shape->begin(),
                             [](auto one, auto two) { return one == two ? one : free_size; });
    } else {
      fact.shape.reset();
    }
  }
  return facts;
}

/// The inputs of a `Loop` and of its body start with a count and a condition.
constexpr std::size_t first_carried = 2;

std::size_t carried_count(const Call& call) {
  return std::max(call.input_count(), first_carried) - first_carried;
}

/// A body says whether it wants its count and its condition as scalars or as vectors of one.
Shape counter_shape(const Graph& body, std::size_t input) {
  const bool is_vector = input < body.inputs.size() &&
                         body.facts[body.inputs[input]].shape.value_or(Shape()).size() == 1;
  return is_vector ? Shape{1} : Shape();
}

/// What is carried may change its shape from trip to trip.
std::vector<Fact> loop_body_inputs(const Call& call, const Graph& body) {
  std::vector<Fact> facts{{ElementType::Int64, counter_shape(body, 0)},
                          {ElementType::Bool, counter_shape(body, 1)}};
  for (std::size_t input = first_carried; input < call.input_count(); ++input) {
    const Fact& initial = call.fact(input);
    facts.push_back({initial.type, {}, {}, initial.is_sequence, initial.is_optional});
  }
  return facts;
}

std::vector<Fact> loop_facts(const Call& call) {
  const std::size_t carried = carried_count(call);
  std::vector<Fact> facts = outputs_of(call.operation().body("body"), 1 + carried);
  facts.erase(facts.begin());
  for (std::size_t output = 0; output < facts.size(); ++output) {
    Fact& fact = facts[output];
    if (output < carried) {
      require_alike(fact, call.fact(first_carried + output),
                    fmt::format("carried value {}", output));
      fact.shape.reset();
    } else if (fact.is_container()) {
      fail("output {} is stacked, so it must be a tensor", output);
    } else if (fact.shape) {
      // Without a trip, even a size that every trip gives may be unknown.
      fact.shape = Shape(fact.shape->size() + 1, free_size);
    }
  }
  return facts;
}

std::vector<Tensor> produce_loop(const Call& call, const RunBody& run_body) {
  const Graph& body = call.operation().body("body");
  const std::int64_t most = call.has(0) ? to_vector<std::int64_t>(call.scalar(0))[0]
                                        : std::numeric_limits<std::int64_t>::max();
  const auto carried = static_cast<std::ptrdiff_t>(carried_count(call));
  std::vector<Tensor> inputs{Tensor::of<std::int64_t>(counter_shape(body, 0), {0}),
                             Tensor::of<bool>(counter_shape(body, 1), {true})};
  for (std::size_t input = first_carried; input < call.input_count(); ++input) {
    inputs.push_back(call.value(input));
  }

  std::vector<std::vector<Tensor>> stacks(body.outputs.size() - 1 - carried);
  bool goes_on = !call.has(1) || is_true(call.value(1));
  for (std::int64_t trip = 0; trip < most && goes_on; ++trip) {
    inputs[0] = Tensor::of<std::int64_t>(inputs[0].shape(), {trip});
    const std::vector<Tensor> outputs = with_context([&] { return fmt::format("trip {}, ", trip); },
                                                     [&] { return run_body("body", inputs); });
    goes_on = is_true(outputs[0]);
    std::copy_n(outputs.begin() + 1, carried, inputs.begin() + first_carried);
    for (std::size_t stacked = 0; stacked < stacks.size(); ++stacked) {
      stacks[stacked].push_back(outputs[1 + carried + stacked]);
    }
  }

  std::vector<Tensor> results(inputs.begin() + first_carried, inputs.end());
  const auto facts = mapped(inputs, Fact::of);
  for (const std::vector<Tensor>& items : stacks) {
    results.push_back(items.empty() ? empty_stack(body, 1 + results.size(), facts, 0)
                                    : stack(items, 0));
  }
  return results;
}

}  // namespace

std::string_view taken_branch(const Call& call) {
  return is_true(call.value(0)) ? "then_branch" : "else_branch";
}

std::vector<Fact> outputs_of(const Graph& body, std::size_t least) {
  if (body.outputs.size() < least) {
    fail("its body has {} outputs, but needs at least {}", body.outputs.size(), least);
  }
  return mapped(body.outputs, [&](OperandIndex output) { return body.facts[output]; });
}

void require_alike(const Fact& one, const Fact& other, std::string_view what) {
  const auto describe_kind = [](const Fact& fact) {
    return fmt::format("{}{}", fact.is_sequence ? "a sequence of " : "", name_of(fact.type));
  };
  // An operator that we lack leaves a type unknown, and is reported for itself.
  if (one.type != ElementType::Undefined && other.type != ElementType::Undefined &&
      (one.type != other.type || one.is_sequence != other.is_sequence)) {
    fail("{} is both {} and {}", what, describe_kind(one), describe_kind(other));
  }
}

Tensor stack(const std::vector<Tensor>& items, std::int64_t axis) {
  Shape shape = items[0].shape();
  axis = normalise_axis(axis, std::ssize(shape) + 1);
  shape.insert(shape.begin() + axis, 1);
  std::vector<Tensor> slices;
  slices.reserve(items.size());
  for (const Tensor& item : items) {
    if (item.shape() != items[0].shape()) {
      fail("cannot stack shapes {} and {}", to_string(items[0].shape()), to_string(item.shape()));
    }
    slices.push_back(reshaped(item, shape));
  }
  return evaluate_operator("Concat", slices, {{"axis", axis}});
}

Tensor empty_stack(const Graph& body, std::size_t output, const std::vector<Fact>& inputs,
                   std::int64_t axis) {
  Fact fact = body.facts[body.outputs[output]];
  std::vector<Fact> all = inputs;
  for (std::size_t captured = inputs.size(); captured < body.inputs.size(); ++captured) {
    all.push_back(body.facts[body.inputs[captured]]);
  }
  try {
    const Fact resolved = ShapeFlow(body).resolve(body, all)[body.outputs[output]];
    fact = resolved.shape ? resolved : fact;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The body does not suit these inputs, which may be why it does not run.
  }
  Shape shape = fact.shape.value_or(Shape());
  std::ranges::replace(shape, free_size, 0);
  shape.insert(shape.begin() + (fact.shape ? normalise_axis(axis, std::ssize(shape) + 1) : 0), 0);
  return allocate_tensor(fact.type, shape);
}

Operators control_operators() {
  return {
      {.type = "If",
       .outputs = {1, any_number},
       .produce = [](const Call& call, const RunBody& run) { return run(taken_branch(call), {}); },
       .facts = if_facts,
       .body_inputs = [](const Call&, const Graph&) { return std::vector<Fact>(); }},
      {.type = "Loop",
       .inputs = {0, any_number},
       .outputs = {1, any_number},
       .produce = produce_loop,
       .facts = loop_facts,
       .body_inputs = loop_body_inputs},
  };
}

}  // namespace stagewise
