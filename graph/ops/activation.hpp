#pragma once

#include "graph/ops/operator.hpp"

/// What kernels need to know of the activations' attributes.
namespace stagewise {

/// The lowest and the highest value that a `Clip` lets through, each a scalar of the input's type
/// or no tensor where there is no bound. The call must know its inputs 1 and 2.
std::pair<Tensor, Tensor> clip_bounds(const Call& call);

}  // namespace stagewise
