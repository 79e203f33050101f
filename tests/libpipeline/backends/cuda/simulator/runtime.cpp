// Two devices that share 512 MiB of memory, which starts as NaN, and a third that is too old to
// use.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "libpipeline/backends/cuda/device/launch.hpp"
#include "tests/libpipeline/backends/cuda/simulator/controls.hpp"
#include "tests/libpipeline/backends/cuda/simulator/simulator.hpp"

using stagewise::simulator::Work;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUstream_st {
  void drain() {
    for (const Work& work : std::exchange(waiting, {})) {
      work();
    }
  }

  std::vector<Work> waiting;
  std::unique_ptr<std::vector<Work>> captured;
  /// How often the device had been synchronised when the capture began.
  int synchronisations_before = 0;
};
struct CUctx_st {};
struct CUevent_st {
  cudaStream_t stream = nullptr;
};
struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

constexpr int devices = 3;
constexpr std::size_t capacity = std::size_t{512} << 20;

struct Memory {
  std::mutex mutex;
  std::map<const std::byte*, std::size_t> blocks;
  std::size_t used = 0;
};

Memory& memory() {
  static auto* const all = new Memory;
  return *all;
}

thread_local int contexts_here = 0;
std::atomic<int> synchronisations = 0;

/// Without one, the real runtime would start device 0, whichever was meant.
void require_context() {
  if (contexts_here == 0) {
    std::fputs("the simulated device was used by a thread that has no context\n", stderr);
    std::abort();
  }
}

CUresult initialise(unsigned /*flags*/) {
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal < devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult retain_context(CUcontext* context, CUdevice /*device*/) {
  static CUctx_st primary;
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult push_context(CUcontext /*context*/) {
  ++contexts_here;
  return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext* /*context*/) {
  --contexts_here;
  return CUDA_SUCCESS;
}

CUstream_st& stream_of(cudaStream_t stream) {
  thread_local CUstream_st own;
  return stream == cudaStreamPerThread ? own : *stream;
}

void* poisoned(std::size_t bytes) {
  return std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xFF, bytes);
}

template <typename Object>
cudaError_t create_handle(Object** made) {
  *made = new Object;
  return cudaSuccess;
}

template <typename Object>
cudaError_t destroy_handle(Object* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

stagewise::simulator::Controls* simulator_controls() {
  static stagewise::simulator::Controls controls{[] { return contexts_here; }};
  return &controls;
}

void stagewise::simulator::synchronise_device() {
  ++synchronisations;
}

void* stagewise::cuda::find_in_driver(const char* name) {
  const std::map<std::string_view, void*> functions{
      {"cuInit", reinterpret_cast<void*>(initialise)},
      {"cuDeviceGet", reinterpret_cast<void*>(get_device)},
      {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(retain_context)},
      {"cuCtxPushCurrent_v2", reinterpret_cast<void*>(push_context)},
      {"cuCtxPopCurrent_v2", reinterpret_cast<void*>(pop_context)}};
  return functions.at(name);
}

void stagewise::simulator::enqueue(cudaStream_t stream, Work work) {
  CUstream_st& queue = stream_of(stream);
  (queue.captured ? *queue.captured : queue.waiting).push_back(std::move(work));
}

void stagewise::simulator::require_on_device(const void* start, std::size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(start);
  const std::lock_guard lock(memory().mutex);
  auto block = memory().blocks.upper_bound(first);
  if (block == memory().blocks.begin() ||
      first + bytes > std::prev(block)->first + std::prev(block)->second) {
    std::fputs("the simulated device was given memory that is not its own\n", stderr);
    std::abort();
  }
}

cudaError_t stagewise::cuda::launch(const Job& job, cudaStream_t stream) {
  const auto run = [](const auto& kind) {
    if (kind.items > 0) {
      simulator::require_on_device(kind.output.data, 1);
    }
    with_width(kind, [&](auto width) {
      for (std::uint32_t item = 0; item < kind.items; ++item) {
        kind.template run<Alone, decltype(width)::value>(item);
      }
    });
  };
  simulator::enqueue(stream, [=] { std::visit(run, job); });
  return cudaSuccess;
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "a simulated fault";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = devices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {
      .name = "A simulator", .totalGlobalMem = capacity, .major = 7, .minor = device < 2 ? 5 : 0};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  require_context();
  const std::lock_guard lock(memory().mutex);
  if (memory().used + bytes > capacity) {
    return cudaErrorMemoryAllocation;
  }
  *data = poisoned(bytes);
  memory().used += memory().blocks[static_cast<std::byte*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  require_context();
  const std::lock_guard lock(memory().mutex);
  memory().used -= memory().blocks.extract(static_cast<std::byte*>(data)).mapped();
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, std::size_t bytes) {
  *data = poisoned(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  stagewise::simulator::enqueue(stream, [=] {
    if (kind != cudaMemcpyDeviceToHost) {
      stagewise::simulator::require_on_device(target, bytes);
    }
    if (kind != cudaMemcpyHostToDevice) {
      stagewise::simulator::require_on_device(source, bytes);
    }
    std::memcpy(target, source, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return create_handle(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return destroy_handle(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  stream_of(stream).drain();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return create_handle(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return destroy_handle(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->stream = stream;
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cudaStreamSynchronize(event->stream);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t end) {
  *milliseconds = 1e-3F;
  return end->stream->waiting.empty() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  stream->captured = std::make_unique<std::vector<Work>>();
  stream->synchronisations_before = synchronisations;
  ++simulator_controls()->captures_begun;
  std::this_thread::sleep_for(
      std::chrono::milliseconds(simulator_controls()->capture_milliseconds));
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto captured = std::exchange(stream->captured, nullptr);
  if (stream->synchronisations_before != synchronisations ||
      simulator_controls()->captures_to_break-- > 0) {
    ++simulator_controls()->captures_broken;
    return cudaErrorStreamCaptureInvalidated;
  }
  *graph = new CUgraph_st{*captured};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++simulator_controls()->graphs_launched;
  stream->waiting.insert(stream->waiting.end(), executable->work.begin(), executable->work.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return destroy_handle(graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return destroy_handle(executable);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
