#pragma once

#include <functional>
#include <span>
#include <string>

#include "graph/graph.hpp"

namespace stagewise {

struct WriteOptions {
  /// Gives the types and shapes of the tensors between the nodes too, for viewers.
  bool annotates = false;
  /// Numbers the nodes whose names repeat, which ONNX Runtime refuses.
  bool renames_twins = false;
  /// If set, weights of a kibibyte or more go to this, which appends them to `weights_file`.
  std::function<void(std::span<const std::byte>)> append_weights;
  std::string weights_file;
};

/// The bytes of an ONNX file with the graph, whose operations must have one opset for each domain.
std::string encode_model(const Graph& graph, const WriteOptions& options = {});

}  // namespace stagewise
