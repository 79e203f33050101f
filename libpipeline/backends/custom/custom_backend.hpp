#pragma once

#include <stagewise/backend.hpp>

#include "graph/backend/backend.hpp"

namespace stagewise {

/// A backend of the user's own, behind the inner interface.
std::shared_ptr<const Backend> make_custom_backend(std::string name, CustomBackend backend);

/// It leaves out the attributes that a `Node` cannot hold, such as bodies.
Node to_node(const Graph& graph, const Operation& operation);

}  // namespace stagewise
