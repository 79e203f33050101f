#include "libpipeline/cli/inputs/video_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/base/open_file.hpp"
#include "libpipeline/io/codecs.hpp"
#include "libpipeline/io/frame.hpp"

namespace stagewise::cli {
namespace {

std::vector<std::string> ffmpeg_words(const std::filesystem::path& path) {
  // clang-format off
  return {
      "ffmpeg", "-nostdin", "-loglevel", "error", "-xerror",
      // Only containers that hold their own frames, so that no playlist makes it open anything else.
      "-protocol_whitelist", "file",
      "-format_whitelist", "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg,yuv4mpegpipe",
      "-max_pixels", std::to_string(limits::image_pixels),
      // Even times in place of the file's own, of which the output would refuse two that are close.
      "-r", "25",
      // After the prefix, no name is an option or a protocol.
      "-i", "file:" + path.string(),
      // The first video stream that is not cover art.
      "-map", "0:V:0",
      // No frame is repeated or dropped.
      "-fps_mode", "passthrough",
      "-f", "image2pipe", "-codec:v", "ppm", "-pix_fmt", "rgb24", "pipe:1"};
  // clang-format on
}

pid_t start_ffmpeg(const std::filesystem::path& path, int output, int errors) {
  std::vector<std::string> words = ffmpeg_words(path);
  std::vector<char*> arguments = mapped(words, [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // In a group of its own it does not get the terminal's Ctrl-C, which would look like its failure.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int fault =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (fault == ENOENT) {
    fail("a video file needs `ffmpeg` on the PATH; install the package ffmpeg");
  }
  if (fault != 0) {
    fail_with_errno(fault, "cannot start ffmpeg");
  }
  return child;
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

std::size_t read_fully(int descriptor, std::span<std::byte> buffer,
                       const std::function<bool()>& is_stopping) {
  constexpr int milliseconds_between_checks = 100;
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    pollfd input{descriptor, POLLIN};
    const bool is_readable = poll(&input, 1, milliseconds_between_checks) > 0;
    if (is_stopping()) {
      break;
    }
    if (!is_readable) {
      continue;
    }
    const ssize_t count = read(descriptor, &buffer[filled], buffer.size() - filled);
    if (count == 0) {
      break;
    }
    if (count > 0) {
      filled += count;
    } else if (errno != EINTR && errno != EAGAIN) {
      fail_with_errno(errno, "cannot read the video");
    }
  }
  return filled;
}

VideoFile::VideoFile(const std::filesystem::path& path, std::function<bool()> is_stopping)
    : is_stopping_(std::move(is_stopping)),
      frames_(nullptr, std::fclose),
      complaints_(fdopen(memfd_create("ffmpeg", MFD_CLOEXEC), "r"), std::fclose) {
  const OpenFile regular(path);
  std::array<int, 2> ends{};
  if (!complaints_ || pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail_with_errno(errno, "cannot start ffmpeg");
  }
  frames_.reset(fdopen(ends[0], "r"));
  const Stream writing_end(fdopen(ends[1], "w"), std::fclose);
  child_ = start_ffmpeg(path, ends[1], fileno(complaints_.get()));
}

VideoFile::~VideoFile() {
  if (child_ != 0) {
    kill(child_, SIGKILL);
    wait_for_exit(child_);
  }
}

std::optional<Tensor> VideoFile::next() {
  const int pipe = fileno(frames_.get());
  std::array<std::byte, io::FrameHeader::longest> start{};
  std::optional<io::FrameHeader> header;
  std::size_t size = 0;
  while (!header && read_fully(pipe, std::span(start).subspan(size, 1), is_stopping_) == 1) {
    header = io::FrameHeader::parse(std::span(start).first(++size));
    if (!header && size == start.size()) {
      fail("ffmpeg wrote something other than a frame");
    }
  }
  if (header) {
    Tensor frame = io::allocate_pixels(header->height, header->width, 3);
    if (read_fully(pipe, frame.bytes(), is_stopping_) == frame.bytes().size()) {
      ++count_;
      return frame;
    }
  }
  if (!is_stopping_()) {
    finish(size == 0);
  }
  return std::nullopt;
}

// For some files that are cut short, ffmpeg prints an error and yet exits with 0.
void VideoFile::finish(bool is_between_frames) {
  const int status = wait_for_exit(std::exchange(child_, 0));
  std::string text(400, '\0');
  text.resize(std::max<ssize_t>(pread(fileno(complaints_.get()), text.data(), text.size(), 0), 0));
  if (status == 0 && text.empty() && is_between_frames) {
    return;
  }
  const std::string cause = !text.empty()         ? printable(text.substr(0, text.find('\n')))
                            : WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                            : status != 0         ? fmt::format("status {}", WEXITSTATUS(status))
                                                  : "its last frame is not whole";
  fail("ffmpeg failed after {} frames: {}", count_, cause);
}

}  // namespace stagewise::cli
