#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

/// Writing JSON the same way everywhere.
namespace stagewise::io {

using Json = nlohmann::ordered_json;

/// On one line, unless there is an `indent`. A model's names need not be valid UTF-8, but JSON
/// must.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <typename T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace stagewise::io
