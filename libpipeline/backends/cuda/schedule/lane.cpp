#include "libpipeline/backends/cuda/schedule/lane.hpp"

#include <bit>
#include <shared_mutex>

#include "graph/base/error.hpp"

namespace stagewise::cuda {
namespace {

/// Destroying a handle of cuDNN or cuBLASLt synchronises the device, which breaks any capture that
/// is under way on it. So captures share this, and such a destruction takes it alone.
std::shared_mutex& capture_mutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

template <auto Destroy, typename Handle>
auto destroy_between_captures(Handle handle) {
  const std::unique_lock lock(capture_mutex());
  return Destroy(handle);
}

void enqueue(const std::vector<Step>& steps, const Frame& frame) {
  for (const Step& step : steps) {
    step(frame);
  }
}

void enqueue_all(const Frame& frame) {
  for (const std::vector<Step>& steps : frame.schedule.steps) {
    enqueue(steps, frame);
  }
}

/// Null if a library does something that a graph cannot hold, or other code in the process
/// synchronises the device meanwhile. The steps have run before, so nothing is wrong with them.
Shared<cudaGraphExec_t> capture(const Frame& frame) {
  const std::shared_lock lock(capture_mutex());
  check(cudaStreamBeginCapture(frame.stream, cudaStreamCaptureModeThreadLocal),
        "capturing a graph");
  bool is_whole = true;
  try {
    enqueue_all(frame);
  } catch (...) {
    is_whole = false;
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  is_whole = cudaStreamEndCapture(frame.stream, &graph) == cudaSuccess && is_whole &&
             cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess;
  if (graph != nullptr) {
    cudaGraphDestroy(graph);
  }
  cudaGetLastError();
  return is_whole ? Shared<cudaGraphExec_t>(executable, cudaGraphExecDestroy) : nullptr;
}

/// One thread copies far slower than the device's link, so a large copy is shared out.
void copy_on_host(std::span<const std::byte> source, std::byte* target, const RunContext& context) {
  constexpr std::size_t share_bytes = std::size_t{512} << 10;
  context.for_each((source.size() + share_bytes - 1) / share_bytes, [&](std::size_t share) {
    const std::size_t at = share * share_bytes;
    std::copy_n(source.data() + at, std::min(share_bytes, source.size() - at), target + at);
  });
}

Tensor host_room(const Schedule::Port& port, const Tensor& destination) {
  const Array& array = port.array;
  const bool fits = port.layout == Layout::RowMajor && destination.type() == array.type &&
                    destination.size() == element_count(array.shape);
  return fits ? reshaped(destination, array.shape)
              : allocate_tensor(array.type, array.shape, port.layout);
}

}  // namespace

Lane::Lane(int device)
    : device_(device),
      stream_(make(cudaStreamDestroy, cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
      end_(make(cudaEventDestroy, cudaEventCreateWithFlags,
                cudaEventBlockingSync | cudaEventDisableTiming)),
      cudnn_(make(destroy_between_captures<cudnnDestroy, cudnnHandle_t>, cudnnCreate)),
      blas_(make(destroy_between_captures<cublasLtDestroy, cublasLtHandle_t>, cublasLtCreate)) {
  check(cudnnSetStream(cudnn(), stream_.get()), "choosing its stream");
}

std::vector<Value> Lane::run(const Arguments& arguments) try {
  return run_through(arguments);
} catch (...) {
  cudaStreamSynchronize(stream_.get());
  throw;
}

std::vector<Value> Lane::run_through(const Arguments& arguments) {
  const Schedule& schedule = *arguments.schedule;
  reserve(schedule);
  const Frame frame{schedule, workspace_.get(), pinned_.get(), stream_.get(), cudnn()};
  for (const Schedule::Fault& fault : schedule.faults) {
    frame.pinned[fault.pinned_offset] = std::byte{0};
  }
  for (std::size_t port = 0; port < arguments.inputs.size(); ++port) {
    bring_in(frame, schedule.inputs[port], arguments.inputs[port], arguments.context);
  }
  arguments.times.empty() ? compute(frame, arguments.schedule)
                          : compute_timed(frame, arguments.times);

  std::vector<Tensor> outputs(schedule.outputs.size());
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    const Schedule::Port& port = schedule.outputs[place];
    if (port.known) {
      outputs[place] = port.known.clone();
    } else if (arguments.uses[place] == PortUse::Resident) {
      const auto resident = std::make_shared<const Resident>(device_, port.array.bytes());
      copy(resident->data(), frame.address(port.array), port.array.bytes(),
           cudaMemcpyDeviceToDevice);
      outputs[place] = make_tensor(port.array.type, port.array.shape, nullptr,
                                   {.layout = port.layout, .device = resident});
    } else {
      copy(frame.pinned + port.pinned_offset, frame.address(port.array), port.array.bytes(),
           cudaMemcpyDeviceToHost);
    }
  }
  wait(arguments.spins);

  for (const Schedule::Fault& fault : schedule.faults) {
    if (frame.pinned[fault.pinned_offset] != std::byte{0}) {
      throw Error(fault.message);
    }
  }
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    if (const Schedule::Port& port = schedule.outputs[place]; !outputs[place]) {
      outputs[place] = host_room(
          port, place < arguments.destinations.size() ? arguments.destinations[place] : Tensor());
      copy_on_host({frame.pinned + port.pinned_offset, port.array.bytes()},
                   outputs[place].bytes().data(), arguments.context);
    }
  }
  return {outputs.begin(), outputs.end()};
}

void Lane::reserve(const Schedule& schedule) {
  if (!workspace_ || workspace_bytes_ < schedule.workspace_bytes) {
    replays_.clear();
    workspace_.reset();
    workspace_ = allocate_on_device(schedule.workspace_bytes);
    workspace_bytes_ = schedule.workspace_bytes;
  }
  if (!pinned_ || pinned_bytes_ < schedule.pinned_bytes) {
    replays_.clear();
    pinned_.reset();
    pinned_ = allocate_pinned(schedule.pinned_bytes);
    pinned_bytes_ = schedule.pinned_bytes;
  }
}

void Lane::copy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) {
    check(cudaMemcpyAsync(target, source, bytes, kind, stream_.get()), "copying a tensor");
  }
}

void Lane::bring_in(const Frame& frame, const Schedule::Port& port, const Tensor& input,
                    const RunContext& context) const {
  if (!port.array) {
    return;
  }
  std::byte* const target = frame.address(port.array);
  if (const Resident* const resident = Resident::of(input, device_)) {
    copy(target, resident->data(), port.array.bytes(), cudaMemcpyDeviceToDevice);
    return;
  }
  const Tensor host = to_host(input);
  // The device fetches each piece while this thread copies the next.
  constexpr std::size_t piece_bytes = std::size_t{4} << 20;
  for (std::size_t at = 0; at < host.bytes().size(); at += piece_bytes) {
    const std::size_t bytes = std::min(piece_bytes, host.bytes().size() - at);
    std::byte* const staged = frame.pinned + port.pinned_offset + at;
    copy_on_host(host.bytes().subspan(at, bytes), staged, context);
    copy(target + at, staged, bytes, cudaMemcpyHostToDevice);
  }
}

void Lane::compute(const Frame& frame, const std::shared_ptr<const Schedule>& schedule) {
  std::erase_if(replays_, [](const auto& entry) { return entry.first.expired(); });
  Replay& replay = replays_[schedule];
  // A capture is tried after 1, 2, 4 and so on runs, so that failing ones cost ever less.
  if (!replay.graph && std::has_single_bit(replay.runs++)) {
    replay.graph = capture(frame);
    if (constexpr std::uint64_t runs_until_warning = 8;
        !replay.graph && replay.runs > runs_until_warning) {
      warn_once(
          "a cuda stage cannot be captured as a graph, so its kernels are launched one by one");
    }
  }
  replay.graph ? check(cudaGraphLaunch(replay.graph.get(), frame.stream), "launching a graph")
               : enqueue_all(frame);
}

void Lane::compute_timed(const Frame& frame, std::span<std::chrono::nanoseconds> times) const {
  std::vector<Shared<cudaEvent_t>> marks;
  const auto mark = [&] {
    marks.push_back(make(cudaEventDestroy, cudaEventCreateWithFlags, cudaEventDefault));
    check(cudaEventRecord(marks.back().get(), frame.stream), "timing a kernel");
  };
  mark();
  for (const std::vector<Step>& steps : frame.schedule.steps) {
    enqueue(steps, frame);
    mark();
  }
  wait(false);
  for (std::size_t kernel = 0; kernel < times.size(); ++kernel) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, marks[kernel].get(), marks[kernel + 1].get()),
          "timing a kernel");
    times[kernel] = std::chrono::nanoseconds(std::llround(1e6 * milliseconds));
  }
}

void Lane::wait(bool spins) const {
  if (spins) {
    check(cudaStreamSynchronize(stream_.get()), "running");
    return;
  }
  check(cudaEventRecord(end_.get(), stream_.get()), "running");
  check(cudaEventSynchronize(end_.get()), "running");
}

}  // namespace stagewise::cuda
