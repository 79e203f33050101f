#pragma once

#include <span>
#include <string_view>

/// Viewing bytes as text and back, for the readers of files.
namespace stagewise::io {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace stagewise::io
