#pragma once

#include <filesystem>

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// NumPy's zip archive of named arrays.
namespace stagewise::io {

/// Compressed or not.
Tensors decode_npz(Bytes bytes);

/// The file appears whole or not at all. bfloat16, which NumPy lacks, is written as float32.
void write_npz(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace stagewise::io
