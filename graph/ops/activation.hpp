#pragma once

#include "graph/ops/operator.hpp"

/// What kernels and other operators need of the activations.
namespace stagewise {

/// The lowest and the highest value that a `Clip` lets through, each a scalar of the input's type
/// or no tensor where there is no bound. The call must know its inputs 1 and 2.
std::pair<Tensor, Tensor> clip_bounds(const Call& call);

double sigmoid(double x);
double softplus(double x);
double softsign(double x);

}  // namespace stagewise
