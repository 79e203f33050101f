#pragma once

#include <sys/stat.h>

#include <filesystem>

#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// A regular file that is open for reading, for those who map it or read it in parts. Errors give
/// the cause, and leave it to the caller to name the file.
class OpenFile : NonCopyable {
 public:
  explicit OpenFile(const std::filesystem::path& path);
  ~OpenFile();

  int descriptor() const { return descriptor_; }
  /// When it was opened.
  std::size_t size() const { return status_.st_size; }

  /// Throws if it has been written since it was opened, since what was read may then mix two
  /// versions.
  void require_unchanged() const;

 private:
  int descriptor_;
  struct stat status_ {};
};

}  // namespace stagewise
