#pragma once

#include "graph/ir/graph.hpp"

namespace stagewise::generate {

/// Throws for an operation of a simplified step's graph that is not known to treat each row on its
/// own. Rows belong to different sequences, so such an operation would silently mix them.
void require_row_wise(const Graph& graph);

}  // namespace stagewise::generate
