#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace stagewise::cli {

using Json = nlohmann::ordered_json;

/// A model's names need not be valid UTF-8, but JSON must be.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

inline std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stagewise::cli
