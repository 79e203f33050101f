#pragma once

#include <filesystem>
#include <set>

#include "libpipeline/core/signature.hpp"
#include "libpipeline/io/preprocess.hpp"

/// Reading a model's inputs from files, for the command line.
namespace stagewise::io {

/// What a file may hold many of, each of which is a request.
enum class Parts : std::uint8_t { None, Lines, JsonLines, Frames };

/// By the ending of its name, unless it is really one request.
Parts parts_of(const std::filesystem::path& path);

/// Whether it holds arrays, a picture or a sound.
bool holds_one_request(const std::filesystem::path& path);

struct MediaOptions {
  /// What the model takes; 0 if the user has not said.
  int sample_rate = 0;
  /// The inputs that lead to `decode_image`, and so cannot want the bytes of a video file.
  std::set<std::string> picture_files;
};

/// Turns files into the inputs of one model. Kinds of file are told by their contents. Errors leave
/// it to the caller to name the file.
class InputReader {
 public:
  InputReader(std::vector<TensorInfo> required, std::vector<TensorInfo> optional,
              ImageOptions images, MediaOptions media = {});

  /// Adds an input to all requests, from "NAME=FILE".
  void share(const std::string& assignment);
  const Tensors& shared() const { return shared_; }
  const std::vector<std::filesystem::path>& shared_files() const { return shared_files_; }

  /// One request: the file's arrays and the shared inputs. A file that holds a single array or
  /// picture needs no name if the model lacks just one input.
  Tensors read(const std::filesystem::path& path) const;
  /// Likewise for RGB pixels.
  Tensors read_frame(const Tensor& pixels) const;
  /// Likewise for a line of UTF-8, of one of the two kinds.
  Tensors read_line(const std::string& line, Parts kind) const;

  /// Whether such parts are requests to this model. If not, their file is one for `read`.
  bool takes(Parts parts) const;

 private:
  std::vector<TensorInfo> unshared() const;
  Tensors read_shared(const std::filesystem::path& path, const TensorInfo& input) const;
  std::string why_unread(const std::filesystem::path& path) const;
  Tensors with_shared(Tensors request) const;
  Tensors read_for(const std::filesystem::path& path, const std::vector<TensorInfo>& wanted) const;

  Signature signature_;
  ImageOptions images_;
  MediaOptions media_;
  Tensors shared_;
  std::vector<std::filesystem::path> shared_files_;
};

/// About how much memory it takes to read the file, from its header alone; 0 if it cannot be read.
std::int64_t bytes_to_read(const std::filesystem::path& path);

/// Converts among floats or among integers, and refuses a value that does not fit. A tensor of
/// another kind is returned as it is.
Tensor convert_within_kind(const Tensor& tensor, ElementType type);

}  // namespace stagewise::io
