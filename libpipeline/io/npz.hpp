#pragma once

#include <filesystem>

#include <stagewise/tensor.hpp>

#include "libpipeline/io/bytes.hpp"

/// NumPy's zip archive of named arrays.
namespace stagewise::io {

/// Compressed or not.
Tensors decode_npz(Bytes bytes);
/// What its arrays take once they are decoded, from its index alone.
std::int64_t decoded_npz_bytes(Bytes bytes);
/// The zip format's comment on the whole archive, which NumPy ignores.
std::string npz_comment(Bytes bytes);

/// The file appears whole or not at all. bfloat16, which NumPy lacks, is written as float32. The
/// comment is ASCII, and has fewer than 256 characters.
void write_npz(const std::filesystem::path& path, const Tensors& tensors,
               const std::string& comment = "");

/// In an archive, the items of a sequence "s" are the arrays "s.0", "s.1" and so on.
Tensors spread_sequences(const Tensors& tensors);
/// Takes those arrays out.
std::vector<Tensor> take_sequence(Tensors& arrays, const std::string& name);

}  // namespace stagewise::io
