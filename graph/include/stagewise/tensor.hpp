#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Tensors, which are the inputs and outputs of every pipeline.
namespace stagewise {

/// The numbers are those of ONNX's `TensorProto.DataType`.
enum class ElementType : std::uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  /// Its elements are `std::string_view`s, usually of UTF-8. A tensor from `Tensor::of`, `clone` or
  /// a pipeline owns their characters. A view that the caller puts into one stays the caller's.
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
};

/// NumPy's name for the type, such as "float32".
std::string_view name_of(ElementType type);

/// The element type that the C++ type `T` holds.
template <typename T>
inline constexpr ElementType element_type_of = ElementType::Undefined;
// clang-format off
template <> inline constexpr ElementType element_type_of<float> = ElementType::Float32;
template <> inline constexpr ElementType element_type_of<double> = ElementType::Float64;
template <> inline constexpr ElementType element_type_of<bool> = ElementType::Bool;
template <> inline constexpr ElementType element_type_of<std::int8_t> = ElementType::Int8;
template <> inline constexpr ElementType element_type_of<std::int16_t> = ElementType::Int16;
template <> inline constexpr ElementType element_type_of<std::int32_t> = ElementType::Int32;
template <> inline constexpr ElementType element_type_of<std::int64_t> = ElementType::Int64;
template <> inline constexpr ElementType element_type_of<std::uint8_t> = ElementType::UInt8;
template <> inline constexpr ElementType element_type_of<std::uint16_t> = ElementType::UInt16;
template <> inline constexpr ElementType element_type_of<std::uint32_t> = ElementType::UInt32;
template <> inline constexpr ElementType element_type_of<std::uint64_t> = ElementType::UInt64;
template <> inline constexpr ElementType element_type_of<std::string_view> = ElementType::String;
// clang-format on

using Shape = std::vector<std::int64_t>;

/// In the shape of a model's input or output: a size that may change from request to request.
inline constexpr std::int64_t free_size = -1;

namespace detail {
struct TensorAccess;

/// What the copies of a tensor share, as far as this header needs to know.
struct TensorHead {
  Shape shape;
};
inline const Shape no_shape;
}  // namespace detail

/// A cheap shared handle to a dense array. Copies of a tensor share its elements.
class Tensor {
 public:
  /// No tensor at all; it converts to `false`.
  Tensor() = default;

  /// A tensor of zeros.
  Tensor(ElementType type, Shape shape);

  /// A copy of `values`, which are in row-major order.
  template <typename T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(element_type_of<T>, std::move(shape));
    tensor.require_size(values.size());
    T* next = tensor.values<T>().data();
    for (const T value : values) {
      *next++ = value;
    }
    return element_type_of<T> == ElementType::String ? tensor.clone() : tensor;
  }

  /// Uses the caller's row-major memory without a copy. The memory must stay valid while the
  /// tensor is in use; `owner`, if given, is held for that long.
  static Tensor borrow(ElementType type, Shape shape, void* data,
                       std::shared_ptr<const void> owner = {});

  /// For a model's port that is an ONNX sequence. It has no elements of its own, and shape [0].
  static Tensor sequence(ElementType type, std::vector<Tensor> items);
  /// The items of a sequence; null for any other tensor.
  const std::vector<Tensor>* items() const;

  explicit operator bool() const { return head_ != nullptr; }
  ElementType type() const { return type_; }
  const Shape& shape() const { return head_ ? head_->shape : detail::no_shape; }
  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The elements. Throws unless `T` matches `type()`.
  template <typename T>
  std::span<T> values() {
    require_type(element_type_of<T>);
    return {static_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }
  template <typename T>
  std::span<const T> values() const {
    require_type(element_type_of<T>);
    return {static_cast<const T*>(data_), static_cast<std::size_t>(size_)};
  }

  std::span<std::byte> bytes();
  std::span<const std::byte> bytes() const;

  /// A tensor with elements of its own.
  Tensor clone() const;

 private:
  friend struct detail::TensorAccess;

  void require_type(ElementType type) const;
  void require_size(std::size_t size) const;

  std::shared_ptr<const detail::TensorHead> head_;
  void* data_ = nullptr;
  std::int64_t size_ = 0;
  ElementType type_ = ElementType::Undefined;
};

/// The inputs or the outputs of one request, by name.
using Tensors = std::map<std::string, Tensor>;

}  // namespace stagewise
