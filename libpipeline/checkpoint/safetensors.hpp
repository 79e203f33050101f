#pragma once

#include <stagewise/tensor.hpp>

#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/bytes.hpp"

/// Reading the weights of a checkpoint, from one .safetensors file or from shards with an index.
namespace stagewise::checkpoint {

/// A tensor of float32, float16 or bfloat16 within a file. Its bytes need not be aligned.
struct StoredTensor {
  /// Widens the elements from `first` on. Throws for an infinity or a NaN.
  void read(std::int64_t first, std::span<float> into) const;
  /// Takes these elements out of the process's memory, until they are read again.
  void evict(std::int64_t first, std::int64_t count) const;

  std::string name;
  ElementType type = ElementType::Undefined;
  Shape shape;
  io::Bytes bytes;
  /// Keeps `bytes` valid. Null if they are the caller's.
  std::shared_ptr<const MappedFile> file;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// The tensors in the bytes of one file, which they must cover without a gap or an overlap.
StoredTensors decode_safetensors(io::Bytes bytes);

struct Safetensors {
  /// Maps the files, and reads only their headers. Errors name the file.
  explicit Safetensors(const std::filesystem::path& folder);

  std::vector<std::filesystem::path> files;
  StoredTensors tensors;
};

}  // namespace stagewise::checkpoint
