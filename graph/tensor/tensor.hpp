#pragma once

#include <deque>

#include <stagewise/tensor.hpp>

#include "graph/tensor/element_type.hpp"
#include "graph/tensor/layout.hpp"

/// The parts of a tensor that users do not see.
namespace stagewise {

enum class Ownership : std::uint8_t { Ours, Callers };

/// Memory off the host. The backend that made it knows its real type, and the event after which
/// its contents are ready.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// Waits until the contents are ready, and copies them into `host`.
  virtual void download(std::span<std::byte> host) const = 0;
};

/// Where a tensor's elements live, and how.
struct Storage {
  std::shared_ptr<const void> owner;
  Ownership ownership = Ownership::Ours;
  Layout layout = Layout::RowMajor;
  /// Null for host memory.
  std::shared_ptr<const DeviceMemory> device;
  /// For a sequence.
  std::shared_ptr<const std::vector<Tensor>> items;
  /// For an optional that holds nothing. One that holds something is just that.
  bool is_absent = false;
  /// The characters that the elements of a tensor of strings refer to; see strings.hpp.
  std::shared_ptr<std::deque<std::string>> texts;
};

/// A tensor over `data`, which `storage` keeps alive.
Tensor make_tensor(ElementType type, Shape shape, void* data, Storage storage);

/// A host tensor whose elements are not yet set.
Tensor allocate_tensor(ElementType type, Shape shape, Layout layout = Layout::RowMajor);

const Storage& storage_of(const Tensor& tensor);

Tensor absent_optional(ElementType type);

inline bool is_absent(const Tensor& tensor) {
  return storage_of(tensor).is_absent;
}

/// The tensor itself if it is on the host, or else a copy there in the same layout.
Tensor to_host(const Tensor& tensor);

/// The same row-major elements under another shape.
Tensor reshaped(const Tensor& tensor, Shape shape);

/// Converts each element of `source` into `target`, which has as many, as ONNX's `Cast` does.
void convert_elements(const Tensor& source, Tensor& target);

/// `tensor` with elements of `type`; no copy if it has them already.
Tensor converted(const Tensor& tensor, ElementType type);

/// The elements of a tensor of any type, as `T`.
template <typename T>
std::vector<T> to_vector(const Tensor& tensor) {
  const Tensor result = converted(tensor, element_type_of<T>);
  const std::span<const T> values = result.values<T>();
  return {values.begin(), values.end()};
}

/// Whether any byte is in both. A sequence has those of its items.
bool share_memory(const Tensor& one, const Tensor& other);

/// Whether this handle is the only way to its elements, so that it can be given away for good.
bool is_sole_owner(const Tensor& tensor);

/// The memory of `buffer`, which is of that type and size, under a shape and a layout.
Tensor viewed_as(const Tensor& buffer, Shape shape, Layout layout);

/// Copies the bytes of `source` into `target`, which has as many.
void copy_bytes(const Tensor& source, Tensor& target);

}  // namespace stagewise
