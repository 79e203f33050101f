#pragma once

#include "graph/ops/operator.hpp"

/// Applying the operators' rules to operations and graphs. Errors name their operation.
namespace stagewise {

/// Sets the types and shapes of the operation's outputs, as far as its inputs' facts tell them.
/// An operator that we lack leaves them as they are.
void infer_outputs(const Operation& operation, Facts& facts);

/// Whether the facts, after `infer_outputs`, are enough to evaluate it once and for all.
bool can_evaluate(const Operation& operation, const Facts& facts);

/// Runs the body in that attribute on all its inputs, the captured ones too.
using BodyRunner = RunBody;

/// Gives the facts of the operation's outputs their values, by the plain evaluation, which is also
/// how bodies run unless there is a `runner`. All its inputs must have values.
void evaluate_outputs(const Operation& operation, Facts& facts, const BodyRunner& runner = {});

/// The same for one standard operator, for those that are defined by others. Where an input is no
/// tensor, it is left out.
Tensor evaluate_operator(std::string type, const std::vector<Tensor>& inputs,
                         Attributes attributes = {});

/// The plain evaluation of a whole graph in topological order: the measure of every other way of
/// running it.
std::vector<Tensor> evaluate_graph(const Graph& graph, const std::vector<Tensor>& inputs);

/// The part of a graph that only works out shapes, such as `Shape` into `Concat` into `Reshape`.
/// It is evaluated once for each set of input shapes, and never while a request runs.
class ShapeFlow {
 public:
  explicit ShapeFlow(const Graph& graph);

  /// Whether some shape depends on the operand's value.
  bool steers(OperandIndex operand) const { return steers_[operand]; }
  bool includes(OperationIndex operation) const { return includes_[operation]; }

  /// The facts of every operand, given one for each input of the graph. If those have fixed shapes,
  /// and values where they steer, then all shapes are fixed.
  Facts resolve(const Graph& graph, std::vector<Fact> inputs) const;

 private:
  Table<OperandIndex, bool> steers_;
  Table<OperationIndex, bool> includes_;
};

}  // namespace stagewise
