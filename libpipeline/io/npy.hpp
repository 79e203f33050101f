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

/// What goes before the tensor's bytes. NumPy has no bfloat16, so that is refused.
std::string npy_header(const Tensor& tensor);

}  // namespace stagewise::io
