#pragma once

#include <functional>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "graph/ir/graph.hpp"

/// The operators outside the standard's domain that need no kernels of their own, since each is
/// defined by the operations that it expands into: most of `ai.onnx.ml`, and of the "contrib"
/// operators that ONNX Runtime's exporters and optimisers write.
namespace stagewise {

/// Builds the standard operations that stand in for one operation. Their facts are inferred as they
/// are added.
class Expansion {
 public:
  Expansion(Graph& graph, const Operation& operation, UniqueNames& names)
      : graph_(graph), operation_(operation), names_(names) {}

  const Attributes& attributes() const { return operation_.attributes; }
  std::size_t input_count() const { return operation_.inputs.size(); }
  /// Throws if it is left out.
  OperandIndex input(std::size_t position) const;
  OperandIndex optional(std::size_t position) const { return operation_.input(position); }
  bool wants(std::size_t output) const;

  Fact fact(OperandIndex operand) const { return graph_.facts[operand]; }
  /// Throws if not even its rank is known.
  Shape shape(OperandIndex operand) const;
  /// The value of an input that must be constant.
  Tensor weights(std::size_t position) const;
  /// Throws if that input is there, which the operator's specification calls `name`.
  void refuse_input(std::size_t position, std::string_view name) const;

  OperandIndex constant(const Tensor& value);
  OperandIndex list(const Integers& values);
  OperandIndex scalar(double value, ElementType type);

  /// Constants of float32.
  OperandIndex number(double value) { return scalar(value, ElementType::Float32); }
  OperandIndex floats(const Shape& shape, const std::vector<double>& values);
  /// An operator outside the standard's domain is named in full.
  OperandIndex add(std::string type, std::vector<OperandIndex> inputs, Attributes attributes = {}) {
    return add_with_outputs(1, std::move(type), std::move(inputs), std::move(attributes))[0];
  }
  std::vector<OperandIndex> add_with_outputs(std::size_t count, std::string type,
                                             std::vector<OperandIndex> inputs,
                                             Attributes attributes = {});
  /// `value` itself if the addend is left out.
  OperandIndex plus(OperandIndex value, OperandIndex addend);
  OperandIndex times(OperandIndex value, double factor);
  OperandIndex cast(OperandIndex value, ElementType type);
  /// The size of one axis, as an int64 scalar.
  OperandIndex size(OperandIndex value, std::int64_t axis);
  /// The int64s from 0 up to a scalar.
  OperandIndex count_to(OperandIndex end);

  /// Makes `value` that output of the operation, if it is wanted.
  void give(std::size_t output, OperandIndex value) { given_[output] = value; }

  /// Throws for a wanted output that was not given.
  std::vector<Operation> finish() &&;

 private:
  OperandIndex add_operand(const std::string& role, Fact fact = {});

  Graph& graph_;
  const Operation& operation_;
  UniqueNames& names_;
  std::vector<Operation> added_;
  std::map<std::size_t, OperandIndex> given_;
};

/// By the operator's type. Each gives the first output, and throws for what it does not support.
using Expansions = std::map<std::string, std::function<OperandIndex(Expansion&)>>;

// Each is a file in this folder.
Expansions attention_expansions();
Expansions classifier_expansions();
Expansions decoder_expansions();
Expansions feature_expansions();
Expansions fused_expansions();
Expansions normalisation_expansions();
Expansions quantised_expansions();

/// `(levels - zero) x (weights - weights_zero)`, scaled to float32. The zeros may be left out.
OperandIndex scaled_integer_product(Expansion& to, OperandIndex levels, OperandIndex scale,
                                    OperandIndex zero, OperandIndex weights,
                                    OperandIndex weights_scale, OperandIndex weights_zero);

/// From [batch, steps, heads * size] to [batch, heads, steps, size], and back.
OperandIndex split_heads(Expansion& to, OperandIndex packed, std::int64_t heads);
OperandIndex join_heads(Expansion& to, OperandIndex split);

/// The operation that `add` adds, for an image whose channels are its last axis if `is_last`.
OperandIndex with_channels_first(Expansion& to, OperandIndex image, bool is_last,
                                 const std::function<OperandIndex(OperandIndex)>& add);

/// False too if an input's type is not known, as after an operator that we lack.
bool can_expand(const Graph& graph, const Operation& operation);

/// `names` has given out all those of the graph's operands. Errors name the operation.
std::vector<Operation> expand(Graph& graph, const Operation& operation, UniqueNames& names);

}  // namespace stagewise
