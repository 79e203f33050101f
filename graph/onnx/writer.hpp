#pragma once

#include <string>

#include "graph/graph.hpp"

namespace stagewise {

/// The bytes of an ONNX file with the graph, whose operations must have one opset for each domain.
std::string encode_model(const Graph& graph);

}  // namespace stagewise
