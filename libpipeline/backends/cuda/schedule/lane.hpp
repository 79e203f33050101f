#pragma once

#include <map>

#include "libpipeline/backends/cuda/schedule/schedule.hpp"

namespace stagewise::cuda {

/// All that one run needs to itself: a stream, memory on both sides, and graphs over that memory.
/// Several lanes overlap one's copies with another's kernels.
class Lane {
 public:
  /// On the thread's current device, which is `device`.
  explicit Lane(int device);

  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  cublasLtHandle_t blas() const { return blas_.get(); }

  struct Arguments {
    std::shared_ptr<const Schedule> schedule;
    std::span<const Tensor> inputs;
    std::span<const PortUse> uses;
    std::span<const Tensor> destinations;
    /// If it is not empty, it gets each kernel's time, and no graph is used.
    std::span<std::chrono::nanoseconds> times;
    /// Whether to spin for the end, which is sooner than waking but takes a core.
    bool spins;
    const RunContext& context;
  };

  /// It returns, or throws, only when its stream is idle.
  std::vector<Value> run(const Arguments& arguments);

 private:
  struct Replay {
    /// Of those without a graph.
    std::uint64_t runs = 0;
    /// Null until the second run, and for as long as it cannot be captured.
    Shared<cudaGraphExec_t> graph;
  };

  std::vector<Value> run_through(const Arguments& arguments);
  void reserve(const Schedule& schedule);
  void copy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) const;
  void bring_in(const Frame& frame, const Schedule::Port& port, const Tensor& input,
                const RunContext& context) const;
  void compute(const Frame& frame, const std::shared_ptr<const Schedule>& schedule);
  void compute_timed(const Frame& frame, std::span<std::chrono::nanoseconds> times) const;
  void wait(bool spins) const;

  int device_;
  Shared<cudaStream_t> stream_;
  Shared<cudaEvent_t> end_;
  Shared<cudnnHandle_t> cudnn_;
  Shared<cublasLtHandle_t> blas_;
  Allocation workspace_;
  std::size_t workspace_bytes_ = 0;
  Allocation pinned_;
  std::size_t pinned_bytes_ = 0;
  std::map<std::weak_ptr<const Schedule>, Replay, std::owner_less<>> replays_;
};

}  // namespace stagewise::cuda
