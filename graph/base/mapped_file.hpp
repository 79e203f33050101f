#pragma once

#include <filesystem>
#include <span>

#include "graph/base/error.hpp"
#include "graph/base/non_copyable.hpp"

namespace stagewise {

/// A whole regular file, mapped for reading.
class MappedFile : NonCopyable {
 public:
  /// Errors give the cause, and leave it to the caller to name the file.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Takes a part of any mapped file out of the process's memory. If it is read again, it comes
  /// back. Other memory is left alone.
  static void evict(std::span<const std::byte> part);

 private:
  std::span<std::byte> bytes_;
};

/// For `with_context`.
inline auto naming(const std::filesystem::path& file) {
  return [&file] { return printable(file.string()) + ": "; };
}

}  // namespace stagewise
