#pragma once

#include "libpipeline/text/jinja/value.hpp"

/// Values as Python prints them, and as its `json.dumps` does. An escape sequence is literal if the
/// character that it stands for is. Quotes, brackets and numbers never are.
namespace stagewise::text::jinja {

/// Python's `str`.
Value to_string(const Value& value);
/// Jinja's `escape`, which returns markup, and leaves markup as it is.
Value escape_html(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  /// Without one, everything is on one line.
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace stagewise::text::jinja
