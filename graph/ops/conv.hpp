#pragma once

#include "graph/ops/window.hpp"

namespace stagewise {

/// The window of a `Conv`.
Window conv_window(const Call& call);

}  // namespace stagewise
