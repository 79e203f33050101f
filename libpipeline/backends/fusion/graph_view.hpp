#pragma once

#include <algorithm>

#include "graph/ops/inference.hpp"

/// What the backends' patterns see of a graph.
namespace stagewise {

/// A graph while its operations are shared out among kernels.
class GraphView {
 public:
  GraphView(const Graph& graph, const ShapeFlow& flow);

  const Graph& graph() const { return graph_; }
  const Operation& operation(OperationIndex index) const { return graph_.operations[index]; }
  Call call(OperationIndex index) const { return {operation(index), graph_.facts}; }
  const std::vector<OperationIndex>& consumers(OperandIndex operand) const {
    return links_.consumers[operand];
  }

  /// Whether no kernel has it yet, and it is known, no break and not one that only works out
  /// shapes.
  bool is_free(OperationIndex index) const { return !taken_[index]; }
  void take(OperationIndex index) { taken_[index] = true; }

  /// Whether it is free, has one output, and maps float32 to float32 by NumPy's broadcasting.
  bool is_float(OperationIndex index) const;

  /// Absent for inputs and constants.
  OperationIndex producer(OperandIndex operand) const { return links_.producer[operand]; }

  /// The one operation that needs the operand, if that is free; or else absent.
  OperationIndex sole_reader(OperandIndex operand) const;
  /// Likewise, if it `is_float`.
  OperationIndex sole_consumer(OperandIndex operand) const;

  /// Whether nothing but `operations` needs the operand.
  bool stays_within(OperandIndex operand, const std::vector<OperationIndex>& operations) const;

  /// `free_size` if it is not known.
  std::int64_t rank(OperandIndex operand) const;

  /// The value of a float32 constant of one element, if combining it with `partner` cannot add
  /// axes.
  std::optional<float> scalar(OperandIndex operand, OperandIndex partner) const;

 private:
  const Graph& graph_;
  Links links_;
  Table<OperationIndex, bool> taken_;
};

/// Offers each free operation in turn to `first_match`, and gives the matches in an order in which
/// they can run: a kernel runs where its last operation stood, when all that it reads is made.
auto share_out(GraphView& view, const auto& first_match) {
  std::vector<decltype(first_match(OperationIndex()))> matches;
  for (const OperationIndex head : view.graph().operations.indices()) {
    if (view.is_free(head)) {
      matches.push_back(within(view.operation(head), [&] { return first_match(head); }));
      std::ranges::for_each(matches.back().operations, [&](auto taken) { view.take(taken); });
    }
  }
  std::ranges::sort(matches, {}, [](const auto& match) { return match.operations.back(); });
  return matches;
}

/// The input of a binary operation that is not `known`.
OperandIndex other_input(const Operation& operation, OperandIndex known);

}  // namespace stagewise
