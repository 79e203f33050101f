#include "libpipeline/backends/cuda/device/launch.hpp"

namespace stagewise::cuda {
namespace {

constexpr unsigned block_threads = 256;

struct Warp {
  static constexpr int size = 32;
  static constexpr unsigned all_lanes = 0xFFFFFFFF;

  static __device__ int lane() { return static_cast<int>(threadIdx.x) % size; }

  static __device__ float sum(float value) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(all_lanes, value, distance);
    }
    return value;
  }

  static __device__ float largest(float value) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value = larger(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
  }
};

/// A team is within one block, so all its threads take the same side of the test.
template <typename Team, int Width, typename Kind>
__global__ void run_items(const __grid_constant__ Kind job) {
  const std::uint32_t item = blockIdx.x * (block_threads / Team::size) + threadIdx.x / Team::size;
  if (item < job.items) {
    job.template run<Team, Width>(item);
  }
}

template <typename Kind>
cudaError_t launch_as(const Kind& job, cudaStream_t stream) {
  using Team = std::conditional_t<Kind::by_warps, Warp, Alone>;
  constexpr unsigned teams = block_threads / Team::size;
  if (job.items == 0) {
    return cudaSuccess;
  }
  with_width(job, [&](auto width) {
    run_items<Team, decltype(width)::value>
        <<<(job.items + teams - 1) / teams, block_threads, 0, stream>>>(job);
  });
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch(const Job& job, cudaStream_t stream) {
  return std::visit([stream](const auto& kind) { return launch_as(kind, stream); }, job);
}

}  // namespace stagewise::cuda
