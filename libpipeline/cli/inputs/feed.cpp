#include "libpipeline/cli/inputs/feed.hpp"

#include <poll.h>
#include <unistd.h>

#include <deque>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::cli {
namespace {

Reading read_job(const Job& job, const io::InputReader& reader, const Origins* origins) {
  // Not in one initialiser, in which GCC 12 destroys the subject twice if the reading throws.
  Reading reading{{job}};
  try {
    if (origins != nullptr) {
      reading.subject.origin = origins->of(job);
    }
    reading.inputs = job.read(reader);
  } catch (...) {
    reading.inputs = Error(current_error_message());
  }
  return reading;
}

/// Reads files in order, each on a thread of its own.
class FileFeed {
 public:
  FileFeed(const std::vector<Job>& jobs, const io::InputReader& reader, const Origins* origins,
           const ReadAhead& bound)
      : unread_(jobs), reader_(reader), origins_(origins), bound_(bound) {}

  std::optional<Reading> next() {
    read_ahead();
    if (ahead_.empty()) {
      return std::nullopt;
    }
    Pending first = std::move(ahead_.front());
    ahead_.pop_front();
    bytes_ahead_ -= first.bytes;
    return first.reading.get();
  }

 private:
  struct Pending {
    std::future<Reading> reading;
    std::int64_t bytes;
  };

  void read_ahead() {
    for (; !unread_.empty() && ahead_.size() < bound_.files; unread_ = unread_.subspan(1)) {
      const Job& job = unread_.front();
      const std::int64_t bytes = io::bytes_to_read(job.file);
      if (!ahead_.empty() && bytes_ahead_ + bytes > bound_.bytes) {
        return;
      }
      // If no thread can start, the file is read when it is asked for.
      ahead_.push_back({std::async(std::launch::async | std::launch::deferred, read_job,
                                   std::cref(job), std::cref(reader_), origins_),
                        bytes});
      bytes_ahead_ += bytes;
    }
  }

  std::span<const Job> unread_;
  const io::InputReader& reader_;
  const Origins* origins_;
  ReadAhead bound_;
  std::deque<Pending> ahead_;
  std::int64_t bytes_ahead_ = 0;
};

/// False if the input ends before its first byte, or if the run is stopping.
bool read_frame(std::span<std::byte> frame, std::size_t number,
                const std::function<bool()>& is_stopping) {
  constexpr int milliseconds_between_checks = 100;
  for (std::size_t filled = 0; filled < frame.size();) {
    pollfd input{STDIN_FILENO, POLLIN};
    const bool is_readable = poll(&input, 1, milliseconds_between_checks) > 0;
    if (is_stopping()) {
      return false;
    }
    if (!is_readable) {
      continue;
    }
    const ssize_t count = read(STDIN_FILENO, &frame[filled], frame.size() - filled);
    if (count > 0) {
      filled += count;
    } else if (count == 0 && filled == 0) {
      return false;
    } else if (count == 0) {
      fail(
          "the video ends {} bytes into frame {}, which needs {}; check --video and --pixel-format",
          filled, number, frame.size());
    } else if (errno != EINTR && errno != EAGAIN) {
      fail("cannot read standard input: {}", std::generic_category().message(errno));
    }
  }
  return true;
}

Tensor to_rgb(const Tensor& frame, const std::string& pixel_format) {
  if (pixel_format == "rgb24") {
    return frame;
  }
  const bool is_bgr = pixel_format == "bgr24";
  Strides strides = row_major_strides(frame.shape());
  strides.back() = is_bgr ? -1 : 0;
  Tensor rgb = io::allocate_pixels(frame.shape()[0], frame.shape()[1], 3);
  gather_strided(frame, is_bgr ? 2 : 0, strides, rgb);
  return rgb;
}

}  // namespace

Feed feed_files(const std::vector<Job>& jobs, const io::InputReader& reader, const Origins* origins,
                const ReadAhead& bound) {
  return [feed = std::make_shared<FileFeed>(jobs, reader, origins, bound)] { return feed->next(); };
}

Feed feed_video(const VideoOptions& video, const io::InputReader& reader,
                std::function<bool()> is_stopping) {
  if (isatty(STDIN_FILENO) == 1) {
    fail("--video reads standard input; pipe `ffmpeg ... -f rawvideo -pix_fmt {} -` into it",
         video.pixel_format);
  }
  return [&video, &reader, is_stopping = std::move(is_stopping),
          number = std::size_t{0}]() mutable -> std::optional<Reading> {
    Tensor frame =
        io::allocate_pixels(video.height, video.width, video.pixel_format == "gray" ? 1 : 3);
    if (!read_frame(frame.bytes(), number, is_stopping)) {
      if (number == 0 && !is_stopping()) {
        fail("there is no frame on standard input");
      }
      return std::nullopt;
    }
    std::optional<Reading> reading(std::in_place);
    reading->subject.arrival = Clock::now();
    reading->subject.job.stem = fmt::format("frame-{:06}", number);
    reading->subject.frame = number++;
    reading->inputs = reader.read_frame(to_rgb(frame, video.pixel_format));
    return reading;
  };
}

}  // namespace stagewise::cli
