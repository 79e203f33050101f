#pragma once

#include "graph/ir/graph.hpp"

/// What a classifier's description keeps of `ZipMap`, which is expanded into its scores alone.
namespace stagewise {

/// The labels of each output that is a `ZipMap`'s, by its name. The graph is not simplified yet.
std::map<std::string, Tensor> zip_map_labels(const Graph& graph);

}  // namespace stagewise
