#pragma once

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"

namespace stagewise::cpu {

/// A `Conv` of one group with constant weights, as a product for each tap over just the pixels
/// where that lies inside the input. It is for windows that are mostly padding, as under a wide
/// dilation.
Kernel conv_by_taps(const Call& conv, const Epilogue& epilogue, Packing& packing);

}  // namespace stagewise::cpu
