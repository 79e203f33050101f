#pragma once

#include <functional>

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// NumPy's format for one array.
namespace stagewise::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Fills all of the span with the next bytes of a file.
using ReadNext = std::function<void(std::span<std::byte>)>;

/// Reads a file of `size` bytes, in either order of axes and of bytes.
Tensor read_npy(std::uint64_t size, const ReadNext& read);
Tensor decode_npy(Bytes bytes);

/// NumPy has no bfloat16, so that becomes float32.
Tensor as_numpy_type(const Tensor& tensor);

/// What goes before the bytes of an array of one of NumPy's types. It is padded to `least` bytes.
std::string npy_header(ElementType type, const Shape& shape, std::int64_t least = 0);

/// A whole file, whose two parts are written one after the other.
struct NpyFile {
  /// Strings become NumPy's, which are all of one length.
  explicit NpyFile(const Tensor& tensor);

  std::string header;
  Tensor elements;
};

}  // namespace stagewise::io
