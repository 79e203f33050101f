#pragma once

#include "graph/partition/placement.hpp"

/// Undoing placements whose crossings would cost more than they gain.
namespace stagewise {

/// An island is a connected set of operations on one backend that borders on another. Where all of
/// one would take `fallback` less time than its transfers do, it goes there, unless it is pinned.
void return_small_islands(const Graph& graph, const Backend& fallback, Placed& placed);

}  // namespace stagewise
