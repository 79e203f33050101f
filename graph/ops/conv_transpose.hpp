#pragma once

#include "graph/ops/window.hpp"

namespace stagewise {

/// The window of the convolution that a `ConvTranspose` is the transpose of. So its `input` sizes
/// are the operation's output's.
Window transposed_window(const Call& call);

}  // namespace stagewise
