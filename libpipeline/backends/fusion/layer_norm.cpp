#include "libpipeline/backends/fusion/layer_norm.hpp"

#include <algorithm>

#include "graph/ops/normalisation.hpp"

namespace stagewise {

namespace {

bool is_mean_of_last_axis(const GraphView& view, OperationIndex index) {
  const Call call = view.call(index);
  if (!call.operation().is("ReduceMean") || !call.knows(1) ||
      !call.attributes().flag("keepdims", true)) {
    return false;
  }
  const Integers axes = call.integers(1, "axes");
  return axes == Integers{-1} || (call.fact(0).shape && axes == Integers{call.rank(0) - 1});
}

/// d = x - mean(x); d / sqrt(mean(d * d) + epsilon), and then perhaps * scale and + shift.
std::optional<LayerNorm> match_spelled_out(const GraphView& view, OperationIndex head) {
  if (!is_mean_of_last_axis(view, head)) {
    return std::nullopt;
  }
  LayerNorm norm{.operations = {head}, .input = view.operation(head).inputs[0]};
  const auto last = [&]() -> const Operation& { return view.operation(norm.operations.back()); };
  // Takes the next operation, and gives its other input.
  const auto follow = [&](std::string_view type) -> std::optional<OperandIndex> {
    const OperandIndex value = last().outputs[0];
    const OperationIndex next = view.sole_consumer(value);
    if (!next || !view.operation(next).is(type)) {
      return std::nullopt;
    }
    norm.operations.push_back(next);
    return other_input(last(), value);
  };

  if (follow("Sub") != norm.input || last().inputs[0] != norm.input) {
    return std::nullopt;
  }
  const OperandIndex deviation = last().outputs[0];
  if (view.consumers(deviation).empty() || !view.is_float(view.consumers(deviation).front())) {
    return std::nullopt;
  }
  norm.operations.push_back(view.consumers(deviation).front());
  const bool squares = last().is("Pow") ? view.scalar(last().input(1), deviation) == 2.0F
                                        : last().is("Mul") && last().input(1) == deviation;
  if (!squares || last().inputs[0] != deviation || !follow("ReduceMean") ||
      !is_mean_of_last_axis(view, norm.operations.back())) {
    return std::nullopt;
  }
  const auto epsilon = view.scalar(follow("Add").value_or(OperandIndex()), deviation);
  if (!epsilon || !follow("Sqrt") || follow("Div") != deviation || last().inputs[0] != deviation ||
      !view.stays_within(deviation, norm.operations)) {
    return std::nullopt;
  }
  norm.epsilon = *epsilon;

  const auto follow_constant = [&](std::string_view type) {
    const std::optional<OperandIndex> other = follow(type);
    if (other && view.graph().constant(*other) == nullptr) {
      norm.operations.pop_back();
      return OperandIndex();
    }
    return other.value_or(OperandIndex());
  };
  norm.scale = follow_constant("Mul");
  norm.shift = follow_constant("Add");
  return norm;
}

}  // namespace

std::optional<LayerNorm> find_layer_norm(const GraphView& view, OperationIndex head) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  const Operation& operation = view.operation(head);
  return operation.is("LayerNormalization") ? LayerNorm{{head},
                                                        operation.input(0),
                                                        operation.input(1),
                                                        operation.input(2),
                                                        operation.attributes.integer("axis", -1),
                                                        epsilon_of(operation)}
                                            : match_spelled_out(view, head);
}

bool fits_line(const Shape& parameter, const Shape& input, Sizes line) {
  const Shape full = broadcast(parameter, Shape(line.size(), 1));
  return full.size() <= input.size() && element_count(full) == element_count(line) &&
         std::ranges::equal(Sizes(full).last(line.size()), line);
}

}  // namespace stagewise
