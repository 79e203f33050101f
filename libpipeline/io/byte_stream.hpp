#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "libpipeline/io/bytes.hpp"

namespace stagewise::io {

/// Bytes in memory as a file, for libraries that read through callbacks with a `void*`.
struct ByteStream {
  static ByteStream& of(void* stream) { return *static_cast<ByteStream*>(stream); }

  std::int64_t read(void* target, std::int64_t wanted) {
    const std::int64_t count = std::min(wanted, std::ssize(bytes) - position);
    if (count <= 0) {
      return 0;
    }
    std::memcpy(target, &bytes[position], count);
    position += count;
    return count;
  }

  /// As `lseek`.
  std::int64_t seek(std::int64_t offset, int whence) {
    const std::int64_t base = whence == SEEK_SET   ? 0
                              : whence == SEEK_CUR ? position
                                                   : std::ssize(bytes);
    std::int64_t target = 0;
    return __builtin_add_overflow(base, offset, &target) || target < 0 ? -1 : position = target;
  }

  Bytes bytes;
  std::int64_t position = 0;
};

}  // namespace stagewise::io
