#include "libpipeline/cli/feed.hpp"

#include <poll.h>
#include <unistd.h>

#include <deque>

#include "graph/error.hpp"
#include "graph/strided.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::cli {
namespace {

Reading read_job(const Job& job, const io::InputReader& reader) {
  // Not in one initialiser, in which GCC 12 destroys the subject twice if the reading throws.
  Reading reading{{job}};
  try {
    reading.inputs = job.read(reader);
  } catch (...) {
    reading.inputs = Error(current_error_message());
  }
  return reading;
}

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

Feed feed_files(const std::vector<Job>& jobs, const io::InputReader& reader, int threads) {
  const auto ahead = std::make_shared<std::deque<std::future<Reading>>>();
  return [&jobs, &reader, threads, ahead, next = jobs.begin()]() mutable -> std::optional<Reading> {
    while (next != jobs.end() && std::ssize(*ahead) <= threads) {
      ahead->push_back(
          std::async(std::launch::async, read_job, std::cref(*next++), std::cref(reader)));
    }
    if (ahead->empty()) {
      return std::nullopt;
    }
    Reading reading = ahead->front().get();
    ahead->pop_front();
    return reading;
  };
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
