#pragma once

#include "graph/ops/window.hpp"

/// The geometry of a pool, which its kernels share with its shape rule.
namespace stagewise {

/// The window of a `MaxPool` or an `AveragePool`.
Window pool_window(const Call& call);

}  // namespace stagewise
