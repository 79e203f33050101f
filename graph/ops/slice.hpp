#pragma once

#include "graph/ops/operator.hpp"

/// A `Slice` as strides, for kernels that read through it without a copy.
namespace stagewise {

/// Turns the `strides` of a `Slice`'s input into those that read its output, and returns the offset
/// of the first element. The call must know all its other inputs.
std::int64_t apply_slices(const Call& call, Strides& strides);

}  // namespace stagewise
