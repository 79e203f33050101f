#include "libpipeline/text/tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace stagewise::text {
namespace {

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

/// Whether continuation bytes could make one character of these bytes, which are none yet.
bool is_unfinished(std::string_view bytes) {
  // What may follow a first byte always includes the lowest or the highest continuation byte.
  return std::ranges::any_of(std::array{"\x80\x80\x80", "\xbf\xbf\xbf"}, [&](const char* rest) {
    return character_at(std::string(bytes) + rest, 0).size > bytes.size();
  });
}

/// Bytes that are printable in Latin-1 stand for themselves. The others take U+0100 and on.
struct ByteAlphabet {
  std::array<char32_t, 256> code_of_byte{};
  /// -1 for a character that is not in the alphabet.
  std::array<int, 512> byte_of_code{};

  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      code_of_byte[byte] = is_printable ? byte : spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};

constexpr ByteAlphabet byte_alphabet;

}  // namespace

Character character_at(std::string_view text, std::size_t place) {
  text.remove_prefix(place);
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     std::ssize(text), &code);
  return size > 0 ? Character{static_cast<char32_t>(code), static_cast<std::size_t>(size)}
                  : Character{};
}

Character character_before(std::string_view text, std::size_t place) {
  do {
    --place;
  } while (place > 0 && is_continuation(text[place]));
  return character_at(text, place);
}

std::string utf8_of_character(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::size_t skip_white_space(std::string_view text, std::size_t place) {
  while (place < text.size() && is_white_space(character_at(text, place).code)) {
    place += character_at(text, place).size;
  }
  return place;
}

std::size_t size_without_white_space(std::string_view text) {
  std::size_t size = text.size();
  while (size > 0 && is_white_space(character_before(text, size).code)) {
    size -= character_before(text, size).size;
  }
  return size;
}

std::size_t valid_size(std::string_view bytes) {
  std::size_t place = 0;
  while (const std::size_t size = character_at(bytes, place).size) {
    place += size;
  }
  return place;
}

std::size_t unfinished_size(std::string_view bytes) {
  for (std::size_t size = 1; size <= std::min<std::size_t>(3, bytes.size()); ++size) {
    if (is_unfinished(bytes.substr(bytes.size() - size))) {
      return size;
    }
  }
  return 0;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    std::size_t size = valid_size(bytes);
    text += size > 0 ? bytes.substr(0, size) : replacement_character;
    if (size == 0) {
      size = 1;
      while (size < bytes.size() && is_unfinished(bytes.substr(0, size + 1))) {
        ++size;
      }
    }
    bytes.remove_prefix(size);
  }
  return text;
}

std::string to_byte_alphabet(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    token += utf8_of_character(byte_alphabet.code_of_byte[static_cast<unsigned char>(byte)]);
  }
  return token;
}

std::string from_byte_alphabet(std::string_view token) {
  std::string bytes;
  for (std::size_t place = 0; place < token.size();) {
    const auto [code, size] = character_at(token, place);
    if (code >= byte_alphabet.byte_of_code.size() || byte_alphabet.byte_of_code[code] < 0) {
      return std::string(token);
    }
    bytes += static_cast<char>(byte_alphabet.byte_of_code[code]);
    place += size;
  }
  return bytes;
}

}  // namespace stagewise::text
