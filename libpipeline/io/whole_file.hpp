#pragma once

#include <cstdio>
#include <filesystem>

#include "graph/base/non_copyable.hpp"
#include "libpipeline/io/bytes.hpp"

/// Writing files so that no reader ever sees a part of one.
namespace stagewise::io {

/// A file that appears whole or not at all. It has no name while it is written, or where the file
/// system cannot do that a hidden one, which is taken for no result and for no input. Errors name
/// the file.
class WholeFile : NonCopyable {
 public:
  explicit WholeFile(std::filesystem::path path);
  /// Removes what has not been committed.
  ~WholeFile();

  /// For a library that writes the file itself, and may seek.
  std::FILE* stream() const { return stream_; }

  void append(Bytes bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Makes sure that all so far has found room on the disk, and returns its size.
  std::int64_t flush();
  /// Goes back to a size that `flush` gave, even after a write has failed.
  void truncate(std::int64_t size);
  /// Writes over the first bytes. Nothing may be appended afterwards.
  void replace_start(std::string_view text);

  void commit();

 private:
  void require(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path hidden_;
  /// The link in /proc by which a file without a name can be given one; or empty.
  std::filesystem::path unnamed_;
  std::FILE* stream_ = nullptr;
};

void write_whole(const std::filesystem::path& path, std::string_view contents);

}  // namespace stagewise::io
