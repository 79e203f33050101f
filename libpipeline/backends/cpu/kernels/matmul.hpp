#pragma once

#include "graph/ops/matmul.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/dense.hpp"

/// The parts of the product's kernel that others use too.
namespace stagewise::cpu {

/// Packs the layer's float32 weights, in the precision that `packing` allows.
Kernel dense_kernel(const DenseLayer& layer, const Tensor& weights, Packing& packing);

/// A batch of products whose right factors lie one after another, and are packed in each run. The
/// rows of the left ones must be contiguous.
void schedule_products(Scheduler& scheduler, const ProductShape& shape, std::array<Slot, 2> factors,
                       Slot output);

}  // namespace stagewise::cpu
