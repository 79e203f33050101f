#pragma once

#include "graph/ops/operator.hpp"

/// The axes of a reduction, which its kernels share with its shape rule.
namespace stagewise {

/// A mark for each axis of the input, set for those that a reduction or a global pool reduces.
/// The call must know its input 1.
std::vector<bool> reduced_axes(const Call& call);

}  // namespace stagewise
