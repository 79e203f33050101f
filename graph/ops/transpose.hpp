#pragma once

#include "graph/ops/operator.hpp"

/// The permutation of a `Transpose`, for kernels that read through it.
namespace stagewise {

/// For each axis of a `Transpose`'s output, the input's axis that it is.
Axes transpose_order(const Call& call);

}  // namespace stagewise
