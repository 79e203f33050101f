#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "libpipeline/text/jinja/budget.hpp"

/// The strings of a template, which remember where each of their bytes came from.
namespace stagewise::text::jinja {

inline constexpr std::size_t npos = std::string_view::npos;

/// Valid UTF-8. A byte is *literal* if it came from the messages, and not from the template.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool is_literal = false) { append(bytes, is_literal); }

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool is_literal(std::size_t place) const { return marks_[place] != 0; }
  /// Sorted ranges [begin, end), of which no two touch.
  std::vector<std::pair<std::size_t, std::size_t>> literal_ranges() const;

  /// Both throw if the text would grow past `most_text_bytes`.
  void append(std::string_view bytes, bool is_literal = false);
  void append(const Text& other, std::size_t begin = 0, std::size_t end = npos);

  Text part(std::size_t begin, std::size_t end = npos) const;

 private:
  using Bytes = std::basic_string<char, std::char_traits<char>, Counted<char>>;

  void append_bytes(std::string_view bytes);

  Bytes bytes_;
  /// For each byte, 1 if it is literal.
  Bytes marks_;
};

/// A code point, and the range of its bytes.
struct Character {
  char32_t code;
  std::size_t begin;
  std::size_t end;
};

Character character_at(std::string_view text, std::size_t begin);
Character character_before(std::string_view text, std::size_t end);
std::size_t count_characters(std::string_view text);
/// Where each character begins, and then where the text ends.
CountedVector<std::uint32_t> character_bounds(std::string_view text);

/// Python's `str.isspace`.
bool is_space(char32_t code);
/// The first place from `begin` on that is not white space.
std::size_t skip_space(std::string_view text, std::size_t begin = 0);
std::string_view without_trailing_space(std::string_view text);

/// Like `string_view::find`, but in linear time whatever the strings.
std::size_t find_bytes(std::string_view text, std::string_view wanted, std::size_t begin = 0);

/// Whether `word` is one of `words`, which spaces separate.
bool is_among(std::string_view word, std::string_view words);

}  // namespace stagewise::text::jinja
