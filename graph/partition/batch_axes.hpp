#pragma once

#include "graph/ir/graph.hpp"

/// Where a batch lies in the tensors inside a model, so that a batched model can be cut.
namespace stagewise {

/// By tensor: the axis that has one row for each row of the batch, or none for a tensor that is the
/// same for any batch. One that cannot be parted by request is not listed.
using BatchAxes = std::map<std::string, std::optional<std::size_t>>;

/// Adds the inner tensors to `ports`, which has the graph's inputs and outputs.
BatchAxes find_batch_axes(const Graph& graph, BatchAxes ports);

}  // namespace stagewise
