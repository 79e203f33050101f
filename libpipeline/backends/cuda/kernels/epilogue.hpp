#pragma once

#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/epilogue.hpp"

/// Dividing an epilogue between NVIDIA's libraries and our own kernels.
namespace stagewise::cuda {

/// What the libraries can do to a result before they store it: add an array like it, and then a
/// ReLU.
struct Fused {
  Array addend;
  bool rectifies = false;
};

/// `compute` makes the head's result, with its bias and with what it is given. The rest of the
/// epilogue follows in a step of its own.
void schedule_with_epilogue(Scheduler& scheduler, const Epilogue& epilogue, Layout layout,
                            const std::function<Array(const Fused&)>& compute);

/// Weights [filters, ...] whose filters have been scaled, in that type.
Tensor scaled_weights(const Tensor& weights, const Reals& scales, ElementType type);

Uploaded upload(const Reals& numbers, ElementType type);

}  // namespace stagewise::cuda
