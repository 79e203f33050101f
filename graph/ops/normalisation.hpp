#pragma once

#include "graph/ops/operator.hpp"
#include "graph/ops/reals.hpp"

/// What kernels need to know of the normalisation operators.
namespace stagewise {

/// `x * scale + shift`, with a pair of numbers for each channel.
struct ChannelAffine {
  Reals scale;
  Reals shift;
};

/// Whether it is a `BatchNormalization` with constant numbers for each channel.
bool is_constant_batch_norm(const Call& call);

/// What a `BatchNormalization` comes to. The call must know its inputs 1 to 4.
ChannelAffine batch_norm_affine(const Call& call);

/// What a normalisation adds to the variance.
float epsilon_of(const Operation& operation);

}  // namespace stagewise
