#pragma once

#include <cstdlib>
#include <filesystem>

#include "graph/base/error.hpp"

namespace stagewise::io {

/// A folder of that name in Stagewise's part of the user's cache. It may not exist yet.
inline std::filesystem::path cache_folder(std::string_view name) {
  for (const auto& [variable, within] :
       {std::pair("XDG_CACHE_HOME", "stagewise"), {"HOME", ".cache/stagewise"}}) {
    if (const char* const root = std::getenv(variable); root != nullptr && root[0] == '/') {
      return std::filesystem::path(root) / within / name;
    }
  }
  fail("there is no home folder, and XDG_CACHE_HOME is not set");
}

}  // namespace stagewise::io
