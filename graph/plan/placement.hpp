#pragma once

#include "graph/backend.hpp"

namespace stagewise {

using Placement = Table<OperationIndex, const Backend*>;

/// Puts each operation on the first backend that accepts it. Throws one error that lists every
/// operator which all decline, in nested graphs too, with the last backend's reasons.
Placement place(const Graph& graph, const Backends& backends);

}  // namespace stagewise
