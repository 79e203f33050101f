#include "libpipeline/io/line_reader.hpp"

#include "graph/base/error.hpp"
#include "graph/base/open_file.hpp"

namespace stagewise::io {

LineReader::LineReader(const std::filesystem::path& path) {
  const OpenFile regular(path);
  if (file_.open(path, std::ios::in | std::ios::binary) == nullptr) {
    fail_with_errno(errno, "cannot open it");
  }
  std::string start(3, ' ');
  file_.sgetn(start.data(), std::ssize(start));
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    mark_ = start.substr(0, 2);
  }
  file_.pubseekpos(start == "\xef\xbb\xbf" ? 3 : std::ssize(mark_));
}

int LineReader::read_unit(std::string& bytes) {
  const int first = file_.sbumpc();
  if (first == EOF) {
    return EOF;
  }
  bytes += static_cast<char>(first);
  if (mark_.empty()) {
    return first;
  }
  const int second = file_.sbumpc();
  if (second == EOF) {
    fail("it ends in the middle of a letter of UTF-16");
  }
  bytes += static_cast<char>(second);
  return mark_ == "\xff\xfe" ? second << 8 | first : first << 8 | second;
}

std::optional<Line> LineReader::next() {
  std::string bytes = mark_;
  bool is_blank = true;
  for (;;) {
    const std::size_t size = bytes.size();
    const int unit = read_unit(bytes);
    const bool ends_pair = std::exchange(follows_return_, unit == '\r') && unit == '\n';
    if (unit != '\n' && unit != '\r' && unit != EOF) {
      is_blank = is_blank && (unit == ' ' || unit == '\t');
      if (size >= most_line_bytes) {
        fail("line {} is past the limit of {} MiB", number_ + 1, most_line_bytes >> 20);
      }
      continue;
    }
    number_ += ends_pair ? 0 : 1;
    if (!is_blank) {
      bytes.resize(size);
      return Line{number_, std::move(bytes)};
    }
    if (unit == EOF) {
      return std::nullopt;
    }
    bytes = mark_;
  }
}

}  // namespace stagewise::io
