#pragma once

#include "graph/ops/window.hpp"

namespace stagewise {

/// The window of a `MaxPool` or an `AveragePool`.
Window pool_window(const Call& call);

}  // namespace stagewise
