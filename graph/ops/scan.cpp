// Scan. In opset 8 every input has a batch axis first, and the lengths come before them.

#include <algorithm>

#include "graph/ops/control.hpp"
#include "graph/ops/gather.hpp"

namespace stagewise {
namespace {

/// Which inputs and outputs are what.
struct Roles {
  explicit Roles(const Call& call)
      : is_batched(call.opset() < 9),
        first(is_batched ? 1 : 0),
        scanned(call.attributes().required<std::int64_t>("num_scan_inputs")),
        attributes(call.attributes()) {
    const std::int64_t given = static_cast<std::int64_t>(call.input_count()) - first;
    if (scanned < 1 || scanned > given) {
      fail("num_scan_inputs is {}, which does not suit its {} inputs", scanned, call.input_count());
    }
    states = given - scanned;
  }

  std::int64_t listed(std::string_view name, std::int64_t place) const {
    const Integers list = attributes.integers(name);
    if (!list.empty() && place >= std::ssize(list)) {
      fail("{} has too few entries", name);
    }
    return list.empty() ? 0 : list[place];
  }

  /// Of a scanned input without its batch axis.
  std::int64_t input_axis(std::int64_t place, const Shape& shape) const {
    return normalise_axis(listed("scan_input_axes", place), std::ssize(shape));
  }

  bool is_batched;
  std::int64_t first;
  std::int64_t scanned;
  std::int64_t states = 0;
  const Attributes& attributes;
};

Shape without(Shape shape, std::int64_t axis) {
  shape.erase(shape.begin() + normalise_axis(axis, std::ssize(shape)));
  return shape;
}

Tensor slice_at(const Tensor& tensor, std::int64_t axis, std::int64_t index) {
  return reshaped(take(tensor, axis, Integers{index}), without(tensor.shape(), axis));
}

std::vector<Fact> scan_body_inputs(const Call& call, const Graph& /*body*/) {
  const Roles roles(call);
  std::vector<Fact> facts;
  for (std::int64_t input = 0; input < roles.states + roles.scanned; ++input) {
    const Fact& outer = call.fact(roles.first + input);
    if (outer.is_container()) {
      fail("input {} must be a tensor", roles.first + input);
    }
    std::optional<Shape>& shape = facts.emplace_back(Fact{outer.type, outer.shape}).shape;
    if (shape && roles.is_batched) {
      shape = without(*shape, 0);
    }
    if (shape && input >= roles.states) {
      shape = without(*shape, roles.input_axis(input - roles.states, *shape));
    }
  }
  return facts;
}

std::vector<Fact> scan_facts(const Call& call) {
  const Roles roles(call);
  std::vector<Fact> facts = outputs_of(call.operation().body("body"), roles.states);
  for (std::int64_t output = 0; output < std::ssize(facts); ++output) {
    Fact& fact = facts[output];
    if (fact.is_container()) {
      fail("output {} must be a tensor", output);
    }
    if (output < roles.states) {
      require_alike(fact, call.fact(roles.first + output), fmt::format("state {}", output));
      fact.shape = call.fact(roles.first + output).shape;
    } else if (fact.shape) {
      fact.shape = Shape(fact.shape->size() + 1 + roles.first, free_size);
    }
  }
  return facts;
}

std::int64_t common_length(const Roles& roles, const std::vector<Tensor>& inputs) {
  std::optional<std::int64_t> length;
  for (std::int64_t place = 0; place < roles.scanned; ++place) {
    const Shape& shape = inputs[roles.states + place].shape();
    const std::int64_t own = shape[roles.input_axis(place, shape)];
    if (length.value_or(own) != own) {
      fail("the scanned inputs have lengths {} and {}", *length, own);
    }
    length = own;
  }
  return *length;
}

/// Runs the first `steps` of inputs without a batch axis. Later rows of the outputs are zeros.
std::vector<Tensor> scan(const Call& call, const std::vector<Tensor>& inputs, std::int64_t steps,
                         const RunBody& run_body) {
  const Roles roles(call);
  const Graph& body = call.operation().body("body");
  const std::int64_t length = common_length(roles, inputs);
  std::vector<Tensor> current = inputs;
  std::vector<std::vector<Tensor>> stacks(body.outputs.size() - roles.states);
  for (std::int64_t step = 0; step < steps; ++step) {
    for (std::int64_t place = 0; place < roles.scanned; ++place) {
      const Tensor& whole = inputs[roles.states + place];
      const bool is_reversed =
          roles.listed(roles.is_batched ? "directions" : "scan_input_directions", place) != 0;
      current[roles.states + place] = slice_at(whole, roles.input_axis(place, whole.shape()),
                                               is_reversed ? steps - 1 - step : step);
    }
    const std::vector<Tensor> outputs = run_body("body", current);
    for (std::int64_t output = 0; output < std::ssize(outputs); ++output) {
      if (output >= roles.states) {
        stacks[output - roles.states].push_back(outputs[output]);
      } else if (outputs[output].shape() == inputs[output].shape()) {
        current[output] = outputs[output];
      } else {
        fail("state {} changes its shape to {}", output, to_string(outputs[output].shape()));
      }
    }
  }

  current.resize(roles.states);
  for (std::int64_t place = 0; place < std::ssize(stacks); ++place) {
    std::vector<Tensor>& items = stacks[place];
    const std::int64_t axis = roles.listed("scan_output_axes", place);
    if (roles.listed("scan_output_directions", place) != 0) {
      std::ranges::reverse(items);
    }
    if (items.empty()) {
      const Tensor none = empty_stack(body, current.size(), scan_body_inputs(call, body), axis);
      Shape shape = none.shape();
      shape[0] += length;
      current.emplace_back(none.type(), shape);
    } else {
      items.resize(length, Tensor(items[0].type(), items[0].shape()));
      current.push_back(stack(items, axis));
    }
  }
  return current;
}

std::vector<Tensor> produce_batched(const Call& call, const RunBody& run_body) {
  call.require_rank(1, 1);
  const std::int64_t batch = call.shape(1)[0];
  call.require_shape(0, {batch});
  if (batch == 0) {
    fail("an empty batch is not supported in opset 8");
  }
  const Integers lengths = call.integers(0);
  std::vector<std::vector<Tensor>> results(call.operation().body("body").outputs.size());
  for (std::int64_t row = 0; row < batch; ++row) {
    std::vector<Tensor> inputs;
    inputs.reserve(call.input_count());
    for (std::size_t input = 1; input < call.input_count(); ++input) {
      if (call.rank(input) == 0 || call.shape(input)[0] != batch) {
        fail("input {} does not have the batch size {}", input, batch);
      }
      inputs.push_back(slice_at(call.value(input), 0, row));
    }
    const std::int64_t length = common_length(Roles(call), inputs);
    const std::int64_t steps = lengths.empty() ? length : lengths[row];
    if (steps < 0 || steps > length) {
      fail("a sequence's length is {}, but there are {} steps", steps, length);
    }
    auto next = results.begin();
    for (const Tensor& output : scan(call, inputs, steps, run_body)) {
      next++->push_back(output);
    }
  }
  return mapped(results, [](const auto& rows) { return stack(rows, 0); });
}

std::vector<Tensor> produce_scan(const Call& call, const RunBody& run_body) {
  const Roles roles(call);
  if (roles.is_batched) {
    return produce_batched(call, run_body);
  }
  std::vector<Tensor> inputs;
  inputs.reserve(call.input_count());
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    inputs.push_back(call.value(input));
  }
  return scan(call, inputs, common_length(roles, inputs), run_body);
}

}  // namespace

Operators scan_operators() {
  return {{.type = "Scan",
           .inputs = {0, any_number},
           .outputs = {1, any_number},
           .produce = produce_scan,
           .facts = scan_facts,
           .body_inputs = scan_body_inputs}};
}

}  // namespace stagewise
