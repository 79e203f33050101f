#pragma once

#include "libpipeline/backends/cpu/fusion/epilogue.hpp"

namespace stagewise::cpu {

/// Whether `head` is a float32 `Conv` whose weights and bias are constants.
bool is_constant_conv(const GraphView& view, OperationIndex head);

/// The epilogue of such a convolution, starting from its own bias.
Epilogue match_conv_epilogue(const GraphView& view, OperationIndex head, bool takes_residual);

}  // namespace stagewise::cpu
