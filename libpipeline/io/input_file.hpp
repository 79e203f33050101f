#pragma once

#include <filesystem>

#include "libpipeline/core/signature.hpp"
#include "libpipeline/io/preprocess.hpp"

/// Reading a model's inputs from files, for the command line.
namespace stagewise::io {

/// Turns files into the inputs of one model. Kinds of file are told by their contents. Errors leave
/// it to the caller to name the file.
class InputReader {
 public:
  InputReader(std::vector<TensorInfo> required, std::vector<TensorInfo> optional,
              ImageOptions images);

  /// Adds an input to all requests, from "NAME=FILE".
  void share(const std::string& assignment);
  const Tensors& shared() const { return shared_; }
  const std::vector<std::filesystem::path>& shared_files() const { return shared_files_; }

  /// One request: the file's arrays and the shared inputs. A file that holds a single array or
  /// picture needs no name if the model lacks just one input.
  Tensors read(const std::filesystem::path& path) const;
  /// Likewise for RGB pixels.
  Tensors read_frame(const Tensor& pixels) const;

 private:
  std::vector<TensorInfo> unshared() const;
  Tensors with_shared(Tensors request) const;
  Tensors read_for(const std::filesystem::path& path, const std::vector<TensorInfo>& wanted) const;

  Signature signature_;
  ImageOptions images_;
  Tensors shared_;
  std::vector<std::filesystem::path> shared_files_;
};

/// About how much memory it takes to read the file, from its header alone; 0 if it cannot be read.
std::int64_t bytes_to_read(const std::filesystem::path& path);

/// Converts among floats or among integers, and refuses a value that does not fit. A tensor of
/// another kind is returned as it is.
Tensor convert_within_kind(const Tensor& tensor, ElementType type);

}  // namespace stagewise::io
