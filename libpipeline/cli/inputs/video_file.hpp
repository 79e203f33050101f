#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>

#include <stagewise/tensor.hpp>

#include "graph/base/non_copyable.hpp"

/// Reading frames of video: from a file through ffmpeg, and from a pipe.
namespace stagewise::cli {

/// Reads until the buffer is full, the input ends or the run is stopping. Returns the count.
std::size_t read_fully(int descriptor, std::span<std::byte> buffer,
                       const std::function<bool()>& is_stopping);

/// An ffmpeg that decodes one file. Errors leave it to the caller to name the file.
class VideoFile : NonCopyable {
 public:
  VideoFile(const std::filesystem::path& path, std::function<bool()> is_stopping);
  ~VideoFile();

  /// Each frame once, as upright uint8 RGB; nothing at the end or if the run is stopping. If ffmpeg
  /// has met a fault, this throws after the last frame that it gave.
  std::optional<Tensor> next();

 private:
  using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  void finish(bool is_between_frames);

  std::function<bool()> is_stopping_;
  Stream frames_;
  /// ffmpeg's standard error. It is a file in memory, which unlike a pipe never makes ffmpeg wait.
  Stream complaints_;
  pid_t child_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace stagewise::cli
