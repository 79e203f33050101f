#pragma once

#include <variant>

#include "libpipeline/cli/inputs/jobs.hpp"
#include "libpipeline/cli/inputs/video_file.hpp"
#include "libpipeline/io/line_reader.hpp"

/// Going through the requests of the command line, with each line of a text and each frame of a
/// video as one.
namespace stagewise::cli {

struct Item {
  /// Throws if the request cannot be made.
  Tensors read(const io::InputReader& reader) const;

  Job job;
  /// Nothing for a whole file, which is not read yet; a line; a frame's pixels; or why the rest of
  /// a file cannot be read.
  std::variant<std::monostate, std::string, Tensor, Error> contents;
};

/// It holds one line or frame at a time. The jobs and the reader must outlive it.
class Items {
 public:
  Items(
      std::span<const Job> jobs, const io::InputReader& reader,
      std::function<bool()> is_stopping = [] { return false; })
      : jobs_(jobs), reader_(reader), is_stopping_(std::move(is_stopping)) {}

  /// Nothing at the end. It leaves out the parts that are done.
  std::optional<Item> next();

 private:
  /// Of the first job, whose file it opens if need be.
  std::optional<Item> next_part();
  void end_job();

  std::span<const Job> jobs_;
  const io::InputReader& reader_;
  std::function<bool()> is_stopping_;
  std::optional<io::LineReader> lines_;
  std::optional<VideoFile> video_;
  std::int64_t parts_read_ = 0;
};

}  // namespace stagewise::cli
