#pragma once

#include <nlohmann/json.hpp>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"

/// Parsing the JSON files of a model's folder.
namespace stagewise::io {

/// Throws "it is not `expected`: where and why".
inline nlohmann::json parse_json(std::string_view text, std::string_view expected = "valid JSON") {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with its own name for the error, in brackets.
    const std::string_view message = error.what();
    fail("it is not {}: {}", expected, abridged(message.substr(message.find(']') + 2), 200));
  }
}

}  // namespace stagewise::io
