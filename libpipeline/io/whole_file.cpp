#include "libpipeline/io/whole_file.hpp"

#include <unistd.h>

#include <atomic>

#include "graph/error.hpp"

namespace stagewise::io {

WholeFile::WholeFile(std::filesystem::path path) : path_(std::move(path)) {
  static std::atomic<int> count = 0;
  hidden_ = path_.parent_path() / fmt::format(".partial-{}-{}", getpid(), count++);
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
  stream_ = stream_ != nullptr ? stream_ : std::fopen(hidden_.c_str(), "wbe");
  require(stream_ != nullptr &&
          (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_) == 1));
}

void WholeFile::replace_start(std::string_view text) {
  require(std::fseek(stream_, 0, SEEK_SET) == 0);
  append(text);
}

void WholeFile::commit() {
  require(stream_ == nullptr || std::fclose(std::exchange(stream_, nullptr)) == 0);
  require(std::rename(hidden_.c_str(), path_.c_str()) == 0);
  hidden_.clear();
}

void WholeFile::require(bool succeeded) const {
  if (!succeeded) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot write {}: {}", printable(path_.string()), cause);
  }
}

void write_whole(const std::filesystem::path& path, std::string_view contents) {
  WholeFile file(path);
  file.append(contents);
  file.commit();
}

}  // namespace stagewise::io
