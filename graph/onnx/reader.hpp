#pragma once

#include <filesystem>
#include <span>

#include "graph/ir/graph.hpp"

/// Reading an ONNX file into a graph.
namespace stagewise {

/// An initializer that the model also lists as an input, so that a request may override it.
struct OptionalInput {
  OperandIndex operand;
  Fact declared;

  /// Turns the constant into an input of `graph`, which is the model's or a copy of it.
  void make_required(Graph& graph) const {
    graph.facts[operand] = declared;
    graph.inputs.push_back(operand);
  }
};

struct Model {
  /// With functions inlined, in the file's order. Optional inputs are constants in it.
  Graph graph;
  std::vector<OptionalInput> optional_inputs;
  /// What the file says of other tensors than the inputs. It is not always true.
  std::map<std::string, Fact> annotations;
  /// Inputs of the file's model that a part of it does not need.
  std::map<std::string, Fact> unused_inputs;
  /// Those that the file imports. A local function's operations may have others.
  Opsets opsets;
};

/// Errors give the cause, and leave it to the caller to name the file. A weight or an input that we
/// cannot decode is no error yet, since nothing may need it. It becomes an operation with a
/// `refusal`, which simplifying either drops or reports.
Model read_model(const std::filesystem::path& path);

/// Decodes a serialised `TensorProto`, as in ONNX's `.pb` files.
Tensor decode_tensor_proto(std::span<const std::byte> bytes);

}  // namespace stagewise
