#pragma once

#include "libpipeline/text/jinja/value.hpp"

/// Python's operations on strings, which methods and filters share. Each byte of a result is
/// literal if the one that it came from is.
namespace stagewise::text::jinja {

enum class Sides : std::uint8_t { Left, Right, Both };

/// Strips white space unless `characters` is given.
Text strip(const Text& text, const std::optional<Value>& characters, Sides sides);

// A negative `most` is no limit.
Items split(const Text& text, std::string_view separator, std::int64_t most);
Items split_from_right(const Text& text, std::string_view separator, std::int64_t most);
Items split_at_space(const Text& text, std::int64_t most);
Text replace(const Text& text, std::string_view old, const Text& replacement, std::int64_t most);

Items split_lines(const Text& text, bool keep_ends);
/// The items must be strings.
Text join(const Items& items, const Text& separator);

enum class Case : std::uint8_t {
  Lower,
  Upper,
  Capitalized,
  /// `str.title`, to which a word is a run of letters.
  Title,
  /// The filter `title`, to which words end at white space, hyphens and opening brackets.
  JinjaTitle,
};

Text change_case(const Text& text, Case wanted);

/// `format % values`, with `%s`, `%d` and `%%`.
Text format_percent(const Text& format, const Items& values);
/// `format.format(...)`, with `{}`, `{0}` and `{name}`.
Text format_braces(const Text& format, const Arguments& arguments);

}  // namespace stagewise::text::jinja
