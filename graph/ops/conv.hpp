#pragma once

#include "graph/ops/window.hpp"

/// The geometry of a convolution, which its kernels share with its shape rule.
namespace stagewise {

/// The window of a `Conv`.
Window conv_window(const Call& call);

}  // namespace stagewise
