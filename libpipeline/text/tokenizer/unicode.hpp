#pragma once

#include <string>
#include <string_view>

/// Walking over UTF-8, for the parts of a tokenizer.
namespace stagewise::text {

struct Character {
  char32_t code = 0;
  /// In bytes; 0 if the bytes are not UTF-8.
  std::size_t size = 0;
};

Character character_at(std::string_view text, std::size_t place);
/// The character that ends at `place`, which is past the start of valid text.
Character character_before(std::string_view text, std::size_t place);
std::string utf8_of_character(char32_t code);

/// Unicode's property White_Space.
bool is_white_space(char32_t code);
/// Where the white space that starts at `place` ends.
std::size_t skip_white_space(std::string_view text, std::size_t place);
/// The size of the text without the white space at its end.
std::size_t size_without_white_space(std::string_view text);

/// How many of the first bytes are valid UTF-8.
std::size_t valid_size(std::string_view bytes);
/// How many of the last bytes are the start of a character that more bytes could finish.
std::size_t unfinished_size(std::string_view bytes);

inline constexpr std::string_view replacement_character = "\uFFFD";
/// Valid UTF-8, with U+FFFD for each stray byte and each unfinished character.
std::string repaired(std::string_view bytes);

/// Byte-level vocabularies spell each byte as one printable character, as GPT-2 did.
std::string to_byte_alphabet(std::string_view bytes);
/// A token that has any other character stands for itself.
std::string from_byte_alphabet(std::string_view token);

}  // namespace stagewise::text
