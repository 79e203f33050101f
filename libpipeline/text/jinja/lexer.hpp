#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Cuts a template into tokens for the parser, under Jinja's `trim_blocks` and `lstrip_blocks`.
namespace stagewise::text::jinja {

enum class TokenKind : std::uint8_t {
  /// What stands outside the tags.
  Data,
  Name,
  /// Its text has no quotes, and its escapes are resolved.
  String,
  Integer,
  Float,
  /// An operator, a bracket, or one of `{{`, `}}`, `{%` and `%}`.
  Symbol,
  End,
};

struct Token {
  TokenKind kind;
  std::string text;
  int line;
};

/// The last token is an `End`. Errors name the line.
std::vector<Token> tokenize(std::string_view source);

}  // namespace stagewise::text::jinja
