#pragma once

#include "graph/ops/operator.hpp"

/// The axes of a softmax, which its kernels share with its plain evaluation.
namespace stagewise {

/// The lines that a softmax normalises: one axis, or before opset 13 all axes from it on.
AxisSplit softmax_split(const Call& call);

}  // namespace stagewise
