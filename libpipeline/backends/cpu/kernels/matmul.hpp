#pragma once

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/dense.hpp"

/// The part of the product's kernel that the one for narrow weights uses too.
namespace stagewise::cpu {

/// Packs the layer's float32 weights, in the precision that `packing` allows.
Kernel dense_kernel(const DenseLayer& layer, const Tensor& weights, Packing& packing);

}  // namespace stagewise::cpu
