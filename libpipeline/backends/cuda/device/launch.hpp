#pragma once

#include <cuda_runtime_api.h>

#include <variant>

#include "libpipeline/backends/cuda/device/lines.hpp"
#include "libpipeline/backends/cuda/device/map.hpp"

/// Starting our own device kernels from code that the host's compiler builds.
namespace stagewise::cuda {

using Job = std::variant<Map<float>, Map<std::int64_t>, Gather, Slide, Softmax, Normalise, Reduce>;

/// Calls `visit` with the number of elements that a thread of the job takes at once, as a constant.
void with_width(const auto& job, const auto& visit) {
  if constexpr (requires { job.is_wide; }) {
    if (job.is_wide) {
      visit(std::integral_constant<int, pack_width>());
      return;
    }
  }
  visit(std::integral_constant<int, 1>());
}

/// Enqueues all its items, of which it has fewer than 2^31.
cudaError_t launch(const Job& job, cudaStream_t stream);

/// A function of the driver's own library; null if there is none. The plug-in is not linked with
/// that library, since it must also load where it only plans for workers.
void* find_in_driver(const char* name);

}  // namespace stagewise::cuda
