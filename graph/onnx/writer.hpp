#pragma once

#include <functional>
#include <span>
#include <string>

#include "graph/ir/graph.hpp"

/// Writing a graph as an ONNX model, for exports and for other engines.
namespace stagewise {

struct WriteOptions {
  /// Gives the types and shapes of the tensors between the nodes too, for viewers.
  bool annotates = false;
  /// Numbers the nodes whose names repeat, which ONNX Runtime refuses.
  bool renames_twins = false;
  /// If set, weights of a kibibyte or more go to this, which appends them to `weights_file`.
  std::function<void(std::span<const std::byte>)> append_weights;
  std::string weights_file;
  /// Those to import. Any other domain has that of its first operation.
  Opsets opsets;
  /// Weights that the caller has put into `weights_file` itself, and where each starts there. The
  /// graph has only their types and shapes, so they need never be in memory together. It cannot be
  /// used with `append_weights`.
  std::map<OperandIndex, std::int64_t> stored_weights;
};

/// Whether the graph's weights, with those of its bodies, should go to a file of their own.
bool needs_weights_file(const Graph& graph);

/// The bytes of an ONNX file with the graph. An operation of another opset than the file's is
/// written as the call of a local function that imports that one.
std::string encode_model(const Graph& graph, const WriteOptions& options = {});

}  // namespace stagewise
