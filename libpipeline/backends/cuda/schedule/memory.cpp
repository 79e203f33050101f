#include "libpipeline/backends/cuda/schedule/memory.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "graph/base/error.hpp"

namespace stagewise::cuda {
namespace {

/// The blocks of resident tensors that were let go of last. Freeing one would wait for the device.
class Spares {
 public:
  static Spares& all() {
    static auto* const spares = new Spares;
    return *spares;
  }

  /// Null if there is none.
  Allocation take(int device, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spares_, [&](const Spare& spare) {
      return spare.device == device && spare.bytes == bytes;
    });
    if (found == spares_.end()) {
      return nullptr;
    }
    Allocation block = std::move(found->block);
    spares_.erase(found);
    return block;
  }

  void give_back(int device, std::size_t bytes, Allocation block) {
    const std::lock_guard lock(mutex_);
    spares_.push_front({device, bytes, std::move(block)});
  }

  void keep_at_most(std::size_t count) {
    std::list<Spare> freed;
    const std::lock_guard lock(mutex_);
    while (spares_.size() > count) {
      freed.splice(freed.end(), spares_, std::prev(spares_.end()));
    }
  }

 private:
  struct Spare {
    int device;
    std::size_t bytes;
    Allocation block;
  };

  std::mutex mutex_;
  std::list<Spare> spares_;
};

constexpr std::size_t most_spares = 32;

/// A copy from pageable memory may return before it has ended, so both ways wait on a stream.
void copy_and_wait(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) {
    check(cudaMemcpyAsync(target, source, bytes, kind, cudaStreamPerThread), "copying a tensor");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copying a tensor");
  }
}

}  // namespace

Allocation allocate_on_device(std::size_t bytes) {
  void* data = nullptr;
  bytes = std::max<std::size_t>(bytes, 1);
  cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    Spares::all().keep_at_most(0);
    status = cudaMalloc(&data, bytes);
  }
  check(status, fmt::format("allocating {} bytes of device memory", bytes));
  return {static_cast<std::byte*>(data), cudaFree};
}

Allocation allocate_pinned(std::size_t bytes) {
  void* data = nullptr;
  check(cudaMallocHost(&data, std::max<std::size_t>(bytes, 1)),
        fmt::format("allocating {} bytes of pinned memory", bytes));
  return {static_cast<std::byte*>(data), cudaFreeHost};
}

Uploaded::Uploaded(const Tensor& tensor)
    : block(allocate_on_device(tensor.bytes().size())), type(tensor.type()), shape(tensor.shape()) {
  copy_and_wait(block.get(), tensor.bytes().data(), tensor.bytes().size(), cudaMemcpyHostToDevice);
}

Resident::Resident(int device, std::size_t bytes)
    : device_(device), bytes_(bytes), block_(Spares::all().take(device, bytes)) {
  if (!block_) {
    Spares::all().keep_at_most(most_spares);
    block_ = allocate_on_device(bytes);
  }
}

Resident::~Resident() {
  Spares::all().give_back(device_, bytes_, std::move(block_));
}

const Resident* Resident::of(const Tensor& tensor, int device) {
  const auto* const resident = dynamic_cast<const Resident*>(storage_of(tensor).device.get());
  return resident != nullptr && resident->device_ == device ? resident : nullptr;
}

void Resident::download(std::span<std::byte> host) const {
  const OnDevice current(device_);
  copy_and_wait(host.data(), data(), host.size(), cudaMemcpyDeviceToHost);
}

}  // namespace stagewise::cuda
