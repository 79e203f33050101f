#pragma once

#include "graph/ops/window.hpp"

/// The geometry of a transposed convolution, which its kernels share with its shape rule.
namespace stagewise {

/// The window of the convolution that a `ConvTranspose` is the transpose of. So its `input` sizes
/// are the operation's output's.
Window transposed_window(const Call& call);

}  // namespace stagewise
