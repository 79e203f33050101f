#pragma once

#include <filesystem>
#include <fstream>
#include <optional>

/// Reading a text file of any size, a line at a time.
namespace stagewise::io {

inline constexpr std::size_t most_line_bytes = std::size_t{16} << 20;

struct Line {
  /// From 1.
  std::int64_t number = 0;
  /// For `decode_text`: as they are stored, after the file's byte-order mark if it is UTF-16.
  std::string bytes;
};

/// Lines may end as on Unix, Windows or old Macs. Errors leave it to the caller to name the file.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path);

  /// The next line that is not blank, without its end. Throws for one that is past the limit.
  std::optional<Line> next();

 private:
  /// Appends the next code unit's bytes, and returns its value; or `EOF`.
  int read_unit(std::string& bytes);

  std::filebuf file_;
  /// Empty unless the file is UTF-16.
  std::string mark_;
  std::int64_t number_ = 0;
  bool follows_return_ = false;
};

}  // namespace stagewise::io
