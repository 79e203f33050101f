#pragma once

#include "libpipeline/cli/inputs/origin.hpp"
#include "libpipeline/cli/terminal/progress.hpp"

/// Where the requests of `stagewise run` come from.
namespace stagewise::cli {

/// What is known of a request beside its tensors.
struct Subject {
  Job job;
  /// For a frame from standard input: its number from 0, and when its last byte was read.
  std::optional<std::size_t> frame;
  Clock::time_point arrival;
  /// Absent for such a frame, and where results are not stored.
  std::optional<Origin> origin;
};

struct Reading {
  Subject subject;
  /// Or why they could not be read.
  std::variant<Tensors, Error> inputs;
};

/// Gives the next request, or nothing at the end. It throws only if no more can be read.
using Feed = std::function<std::optional<Reading>()>;

/// How much may be read before it is asked for. One file always may.
struct ReadAhead {
  std::size_t files = 1;
  /// Pictures count as they are decoded, at their full size.
  std::int64_t bytes = 0;
};

/// Decoding a photo can take as long as the model, so several files are read at once. `origins` may
/// be null. It, the jobs and the reader must outlive the feed.
Feed feed_files(const std::vector<Job>& jobs, const io::InputReader& reader, const Origins* origins,
                const ReadAhead& bound, std::function<bool()> is_stopping);

/// Raw frames from standard input. While it waits for one, it ends if `is_stopping` says so.
Feed feed_video(const VideoOptions& video, const io::InputReader& reader,
                std::function<bool()> is_stopping);

}  // namespace stagewise::cli
