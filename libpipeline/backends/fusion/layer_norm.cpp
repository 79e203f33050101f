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

/// Follows a norm that is spelled out from one operation to the next.
class Spelling {
 public:
  Spelling(const GraphView& view, OperationIndex head)
      : view_(view), norm_{.operations = {head}, .input = view.operation(head).inputs[0]} {}

  /// d = x - mean(x), and then as `from_squares` for d.
  std::optional<LayerNorm> from_mean() {
    if (!is_mean_of_last_axis(view_, norm_.operations[0]) || follow("Sub") != norm_.input ||
        last().inputs[0] != norm_.input) {
      return std::nullopt;
    }
    const OperandIndex deviation = last().outputs[0];
    if (view_.consumers(deviation).empty() || !view_.is_float(view_.consumers(deviation).front())) {
      return std::nullopt;
    }
    norm_.operations.push_back(view_.consumers(deviation).front());
    const std::optional<LayerNorm> norm = from_squares(deviation, true);
    return norm && view_.stays_within(deviation, norm->operations) ? norm : std::nullopt;
  }

  /// x / sqrt(mean(x * x) + epsilon), and then perhaps * scale and + shift.
  std::optional<LayerNorm> from_squares(OperandIndex x, bool centres) {
    const bool squares = last().is("Pow") ? view_.scalar(last().input(1), x) == 2.0F
                                          : last().is("Mul") && last().input(1) == x;
    if (!squares || last().inputs[0] != x || !follow("ReduceMean") ||
        !is_mean_of_last_axis(view_, norm_.operations.back())) {
      return std::nullopt;
    }
    const auto epsilon = view_.scalar(follow("Add").value_or(OperandIndex()), x);
    if (!epsilon || !follow("Sqrt") || !follow_division(x)) {
      return std::nullopt;
    }
    norm_.epsilon = *epsilon;
    norm_.centres = centres;
    norm_.scale = follow_constant("Mul");
    norm_.shift = follow_constant("Add");
    return norm_;
  }

 private:
  const Operation& last() const { return view_.operation(norm_.operations.back()); }

  /// Takes the next operation, and gives its other input. It passes casts from float32 to float32.
  std::optional<OperandIndex> follow(std::string_view type) {
    const OperandIndex value = last().outputs[0];
    const OperationIndex next = view_.sole_consumer(value);
    if (!next || (!view_.operation(next).is(type) && !view_.operation(next).is("Cast"))) {
      return std::nullopt;
    }
    norm_.operations.push_back(next);
    return last().is(type) ? other_input(last(), value) : follow(type);
  }

  /// Directly, or as a product with the reciprocal.
  bool follow_division(OperandIndex x) {
    if (const std::optional<OperandIndex> dividend = follow("Div")) {
      return last().inputs[0] == *dividend &&
             (*dividend == x || (view_.scalar(*dividend, x) == 1.0F && follow("Mul") == x));
    }
    return follow("Reciprocal") && follow("Mul") == x;
  }

  OperandIndex follow_constant(std::string_view type) {
    const std::size_t taken = norm_.operations.size();
    const OperandIndex other = follow(type).value_or(OperandIndex());
    if (view_.graph().constant(other) != nullptr) {
      return other;
    }
    norm_.operations.resize(taken);
    return {};
  }

  const GraphView& view_;
  LayerNorm norm_;
};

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
                                            : Spelling(view, head).from_mean();
}

std::optional<LayerNorm> find_rms_norm(const GraphView& view, OperationIndex head) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  const Operation& operation = view.operation(head);
  if (!operation.is("RMSNormalization")) {
    return Spelling(view, head).from_squares(operation.inputs[0], false);
  }
  return LayerNorm{{head},
                   operation.input(0),
                   operation.input(1),
                   {},
                   operation.attributes.integer("axis", -1),
                   epsilon_of(operation),
                   false};
}

bool fits_line(const Shape& parameter, const Shape& input, Sizes line) {
  const Shape full = broadcast(parameter, Shape(line.size(), 1));
  return full.size() <= input.size() && element_count(full) == element_count(line) &&
         std::ranges::equal(Sizes(full).last(line.size()), line);
}

}  // namespace stagewise
