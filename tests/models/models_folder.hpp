#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

namespace stagewise::test {

/// The folder in STAGEWISE_MODELS. Where there is none, it prints the line that tells CTest so.
inline std::optional<std::filesystem::path> models_folder() {
  const char* const variable = std::getenv("STAGEWISE_MODELS");
  if (variable == nullptr || !std::filesystem::is_directory(variable)) {
    fmt::print("skipped: there is no folder of models\n");
    return std::nullopt;
  }
  return variable;
}

}  // namespace stagewise::test
