#pragma once

#include "graph/ops/window.hpp"

/// The geometry of a convolution, which its kernels share with its shape rule.
namespace stagewise {

/// The window of a `Conv`.
Window conv_window(const Call& call);

/// Of a convolution, transposed or not. Throws unless its input and its weights have the same rank,
/// and the weights divide into that many groups.
std::int64_t conv_groups(const Call& call);

/// The shape rule of `Conv`, for any operation with its attributes. The call has the input, the
/// weights and perhaps the bias.
Shapes conv_shape(const Call& call);

}  // namespace stagewise
