#include "libpipeline/io/whole_file.hpp"

#include <fcntl.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <atomic>

#include "graph/base/error.hpp"

namespace stagewise::io {

WholeFile::WholeFile(std::filesystem::path path) : path_(std::move(path)) {
  static std::atomic<int> count = 0;
  hidden_ = path_.parent_path() / fmt::format(".partial-{}-{}", getpid(), count++);
  const std::filesystem::path descriptors = "/proc/self/fd";
  const int descriptor =
      access(descriptors.c_str(), X_OK) == 0
          ? open((path_.parent_path() / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
          : -1;
  if (descriptor >= 0) {
    unnamed_ = descriptors / std::to_string(descriptor);
  }
  stream_ = descriptor >= 0 ? fdopen(descriptor, "wb") : std::fopen(hidden_.c_str(), "wbe");
  require(stream_ != nullptr);
}

WholeFile::~WholeFile() {
  if (stream_ != nullptr) {
    std::fclose(stream_);
  }
  if (!hidden_.empty()) {
    std::remove(hidden_.c_str());
  }
}

void WholeFile::append(Bytes bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_) == 1);
}

std::int64_t WholeFile::flush() {
  require(std::fflush(stream_) == 0);
  return ftello(stream_);
}

void WholeFile::truncate(std::int64_t size) {
  __fpurge(stream_);
  std::clearerr(stream_);
  require(ftruncate(fileno(stream_), size) == 0 && fseeko(stream_, size, SEEK_SET) == 0);
}

void WholeFile::replace_start(std::string_view text) {
  require(std::fseek(stream_, 0, SEEK_SET) == 0);
  append(text);
}

void WholeFile::commit() {
  require(std::fflush(stream_) == 0);
  const auto name_it = [this](const std::filesystem::path& name) {
    return linkat(AT_FDCWD, unnamed_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  // Only a rename can replace a file.
  const bool is_placed = !unnamed_.empty() && name_it(path_);
  if (!is_placed && !unnamed_.empty()) {
    std::remove(hidden_.c_str());
    require(name_it(hidden_));
  }
  require(std::fclose(std::exchange(stream_, nullptr)) == 0);
  require(is_placed || std::rename(hidden_.c_str(), path_.c_str()) == 0);
  hidden_.clear();
}

void WholeFile::require(bool succeeded) const {
  if (!succeeded) {
    const int cause = errno;
    fail_with_errno(cause, "cannot write " + printable(path_.string()));
  }
}

void write_whole(const std::filesystem::path& path, std::string_view contents) {
  WholeFile file(path);
  file.append(contents);
  file.commit();
}

}  // namespace stagewise::io
