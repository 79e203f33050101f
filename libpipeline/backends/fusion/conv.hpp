#pragma once

#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finding convolutions, and folding what follows them into their weights.
namespace stagewise {

/// Throws unless the weights and the bias suit the convolution's attributes. Where the rank of its
/// input is not known, no shape rule has checked them yet.
void check_filters(const Operation& conv, const Fact& weights, const Fact* bias = nullptr);

/// Whether `head` is a float32 `Conv` whose weights and bias are constants.
bool is_constant_conv(const GraphView& view, OperationIndex head);

/// Whether a convolution with those weights has a filter for each channel, over one or two axes.
bool is_depthwise(const Shape& weights, const Attributes& attributes);

/// The epilogue of a constant convolution, starting from its own bias.
Epilogue match_conv_epilogue(const GraphView& view, OperationIndex head, bool takes_residual);

}  // namespace stagewise
