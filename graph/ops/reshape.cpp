// Operators that keep the elements and their order, and change at most the shape.

#include <algorithm>

#include "graph/ops/operator.hpp"

namespace stagewise {
namespace {

Shapes reshape_shape(const Call& call) {
  if (!call.knows(1)) {
    return free_shape(element_count(call.shape(1)));
  }
  const Shape& input = call.shape(0);
  const Integers wanted = call.integers(1, "shape");
  const auto refuse = [&] {
    fail("cannot reshape {} to {}", to_string(input), list_to_string(wanted));
  };
  if (std::ranges::count(wanted, -1) > 1) {
    refuse();
  }

  Shape shape = wanted;
  const bool zero_copies = !call.attributes().flag("allowzero");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool copies = wanted[axis] == 0 && zero_copies;
    if (wanted[axis] < -1 || (copies && axis >= input.size())) {
      refuse();
    }
    shape[axis] = copies ? input[axis] : wanted[axis];
  }
  if (!is_fixed(input)) {
    return {shape};
  }

  const auto inferred = std::ranges::find(shape, -1);
  if (inferred != shape.end()) {
    *inferred = 1;
    *inferred = element_count(input) / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != element_count(input)) {
    refuse();
  }
  return {shape};
}

Shapes flatten_shape(const Call& call) {
  const Sizes input = call.shape(0);
  const bool at_end = call.attributes().integer("axis", 1) == call.rank(0);
  const std::int64_t axis = at_end ? call.rank(0) : call.axis(1);
  return {Shape{element_count(input.first(axis)), element_count(input.subspan(axis))}};
}

Shapes squeeze_shape(const Call& call) {
  if (!call.knows(1)) {
    return {};
  }
  const Shape& input = call.shape(0);
  const Integers axes = call.integers(1, "axes");
  if (axes.empty() && !is_fixed(input)) {
    return {};
  }
  std::vector<bool> named(input.size());
  for (const std::int64_t axis : axes) {
    named[normalise_axis(axis, call.rank(0))] = true;
  }
  Shape shape;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (named[axis] && !merge_sizes(input[axis], 1)) {
      fail("cannot squeeze axis {} of shape {}", axis, to_string(input));
    }
    if (axes.empty() ? input[axis] != 1 : !named[axis]) {
      shape.push_back(input[axis]);
    }
  }
  return {shape};
}

Shapes unsqueeze_shape(const Call& call) {
  if (!call.knows(1)) {
    return {};
  }
  const Integers axes = call.integers(1, "axes");
  Shape shape;
  auto next = call.shape(0).begin();
  for (const bool added : mark_axes(axes, call.rank(0) + std::ssize(axes))) {
    shape.push_back(added ? 1 : *next++);
  }
  return {shape};
}

void evaluate_view(const Call& call, Outputs outputs) {
  copy_bytes(call.value(0), outputs[0]);
}

Operator view(std::string_view type, Arity inputs, Shapes (*shapes)(const Call&)) {
  return {.type = type,
          .inputs = inputs,
          .types = first_type,
          .shapes = shapes,
          .evaluate = evaluate_view,
          .shaping_inputs = {1},
          .data_use = DataUse::Views};
}

Types dropout_types(const Call& call) {
  return {call.type(0), call.opset() < 10 ? call.type(0) : ElementType::Bool};
}

Shapes dropout_shape(const Call& call) {
  const auto is_zero = [&](std::size_t input) {
    return to_vector<double>(call.scalar(input))[0] == 0;
  };
  if (call.has(2) && call.knows(1) && call.knows(2) && !is_zero(2) &&
      !(call.has(1) && is_zero(1))) {
    fail("training mode is not supported");
  }
  return first_shape(call);
}

void evaluate_dropout(const Call& call, Outputs outputs) {
  evaluate_view(call, outputs);
  if (outputs.size() > 1) {
    Tensor kept = allocate_tensor(ElementType::Bool, call.shape(0));
    std::ranges::fill(kept.values<bool>(), true);
    convert_elements(kept, outputs[1]);
  }
}

}  // namespace

Operators reshape_operators() {
  return {
      view("Flatten", {1}, flatten_shape),
      view("Identity", {1}, first_shape),
      view("Reshape", {1, 2}, reshape_shape),
      view("Squeeze", {1, 2}, squeeze_shape),
      view("Unsqueeze", {1, 2}, unsqueeze_shape),
      {.type = "Dropout",
       .inputs = {1, 3},
       .outputs = {1, 2},
       .types = dropout_types,
       .shapes = dropout_shape,
       .evaluate = evaluate_dropout,
       .shaping_inputs = {1, 2},
       .data_use = DataUse::Views},
  };
}

}  // namespace stagewise
