#include "libpipeline/cli/inputs/feed.hpp"

#include <unistd.h>

#include <deque>

#include "graph/base/error.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/cli/inputs/items.hpp"
#include "libpipeline/io/codecs.hpp"

namespace stagewise::cli {
namespace {

/// `origin` is that of a part. A whole file's is worked out here, unless `origins` is null.
Reading read_item(const Item& item, const std::optional<Origin>& origin,
                  const io::InputReader& reader, const Origins* origins) {
  // Not in one initialiser, in which GCC 12 destroys the subject twice if the reading throws.
  Reading reading{{item.job}};
  reading.subject.origin = origin;
  try {
    if (origins != nullptr && std::holds_alternative<std::monostate>(item.contents)) {
      reading.subject.origin = origins->of(item.job);
    }
    reading.inputs = item.read(reader);
  } catch (...) {
    reading.inputs = Error(current_error_message());
  }
  return reading;
}

std::int64_t bytes_to_read(const Item& item) {
  const auto* const line = std::get_if<std::string>(&item.contents);
  const auto* const frame = std::get_if<Tensor>(&item.contents);
  return line != nullptr    ? std::ssize(*line)
         : frame != nullptr ? frame->size()
                            : io::bytes_to_read(item.job.file);
}

/// Reads files and frames in order, each on a thread of its own.
class FileFeed {
 public:
  FileFeed(const std::vector<Job>& jobs, const io::InputReader& reader, const Origins* origins,
           const ReadAhead& bound, std::function<bool()> is_stopping)
      : items_(jobs, reader, std::move(is_stopping)),
        reader_(reader),
        origins_(origins),
        bound_(bound) {}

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
    while (ahead_.size() < bound_.files && (unread_ || (unread_ = items_.next()))) {
      const std::int64_t bytes = bytes_to_read(*unread_);
      if (!ahead_.empty() && bytes_ahead_ + bytes > bound_.bytes) {
        return;
      }
      const std::optional<Origin> origin = origin_of_part(*unread_);
      // If no thread can start, the file is read when it is asked for. A short line is not worth
      // one.
      constexpr std::int64_t short_line = 4096;
      const bool is_short =
          std::holds_alternative<std::string>(unread_->contents) && bytes < short_line;
      const auto policy =
          is_short ? std::launch::deferred : std::launch::async | std::launch::deferred;
      // Not moved, since `async` would then lose it when it falls back.
      const auto item = std::make_shared<const Item>(std::move(*unread_));
      const auto work = [this, item, origin] {
        return read_item(*item, origin, reader_, origins_);
      };
      ahead_.push_back({std::async(policy, work), bytes});
      bytes_ahead_ += bytes;
      unread_.reset();
    }
  }

  /// Nothing for a whole file, or where results are not stored. It may turn the item into an error.
  std::optional<Origin> origin_of_part(Item& item) try {
    if (origins_ == nullptr || item.job.number < 0) {
      return std::nullopt;
    }
    if (item.job.file != parted_file_) {
      common_origin_ = origins_->of_parts(item.job);
      parted_file_ = item.job.file;
    }
    Origin origin = common_origin_;
    origin.stamp = item.job.number;
    if (const auto* const line = std::get_if<std::string>(&item.contents)) {
      origin.contents = origins_->line_contents(item.job.number, *line);
    }
    return origin;
  } catch (const Error& error) {
    item.contents = error;
    return std::nullopt;
  }

  Items items_;
  /// Taken from those, but too large to read yet.
  std::optional<Item> unread_;
  const io::InputReader& reader_;
  const Origins* origins_;
  /// The last file that had parts, and what their origins have in common.
  std::string parted_file_;
  Origin common_origin_;
  ReadAhead bound_;
  std::deque<Pending> ahead_;
  std::int64_t bytes_ahead_ = 0;
};

/// False if the input ends before its first byte, or if the run is stopping.
bool read_frame(std::span<std::byte> frame, std::size_t number,
                const std::function<bool()>& is_stopping) {
  const std::size_t filled = read_fully(STDIN_FILENO, frame, is_stopping);
  if (filled > 0 && filled < frame.size() && !is_stopping()) {
    fail("the video ends {} bytes into frame {}, which needs {}; check --video and --pixel-format",
         filled, number, frame.size());
  }
  return filled == frame.size();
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
                const ReadAhead& bound, std::function<bool()> is_stopping) {
  return [feed = std::make_shared<FileFeed>(jobs, reader, origins, bound, std::move(is_stopping))] {
    return feed->next();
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
