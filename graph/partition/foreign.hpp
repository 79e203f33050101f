#pragma once

#include "graph/backend/backend.hpp"

/// Operations that only another engine understands: those whose operators we lack, those that our
/// rules refuse, and those on values of types that we lack.
namespace stagewise {

/// Simplifies the graph, and asks the backends for the types of such operations' outputs. Throws
/// our rules' own error for a refused operation that no backend knows.
///
/// A value that we cannot hold, such as a tensor of strings, must never cross a cut. So each
/// operation that reads one becomes a group (see `group_domain`) with those that make it.
void simplify_with(Graph& graph, const Backends& backends);

}  // namespace stagewise
