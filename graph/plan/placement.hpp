#pragma once

#include "graph/backend.hpp"

namespace stagewise {

/// Throws one error that lists everything that the backend declines, in nested graphs too.
void require_support(const Graph& graph, const Backend& backend);

}  // namespace stagewise
