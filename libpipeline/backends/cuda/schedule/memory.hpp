#pragma once

#include "graph/tensor/tensor.hpp"
#include "libpipeline/backends/cuda/schedule/calls.hpp"

/// Memory of the thread's current device. Each function throws when there is none to be had.
namespace stagewise::cuda {

using Allocation = std::shared_ptr<std::byte>;

inline constexpr std::size_t device_alignment = 256;

Allocation allocate_on_device(std::size_t bytes);
/// Host memory that copies can use while the host goes on.
Allocation allocate_pinned(std::size_t bytes);

/// A row-major constant, which is there when the constructor returns.
struct Uploaded {
  explicit Uploaded(const Tensor& tensor);

  Allocation block;
  ElementType type;
  Shape shape;
};

/// The elements of a tensor between two stages. They are whole before anyone else sees it, and no
/// stream uses them once it is let go of. So they need no event, and their block can be used again.
class Resident : public DeviceMemory, NonCopyable {
 public:
  Resident(int device, std::size_t bytes);
  ~Resident() override;

  /// Null unless the tensor is on that device.
  static const Resident* of(const Tensor& tensor, int device);

  std::byte* data() const { return block_.get(); }
  void download(std::span<std::byte> host) const override;

 private:
  int device_;
  std::size_t bytes_;
  Allocation block_;
};

}  // namespace stagewise::cuda
