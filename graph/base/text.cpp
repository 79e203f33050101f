#include "graph/base/text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

bool continues(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

/// The bytes of the character that `text` starts with; 0 if it is none that XML allows.
std::size_t character_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
  const bool is_excluded = length < 0 || utf8proc_category(code) == UTF8PROC_CATEGORY_CC ||
                           code == 0xfffe || code == 0xffff;
  return is_excluded ? 0 : length;
}

}  // namespace

std::string legible(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::size_t length = character_length(name);
    text += length > 0 ? std::string(name.substr(0, length))
                       : fmt::format("\\x{:02x}", static_cast<unsigned char>(name[0]));
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string abridged(std::string_view name, std::size_t most) {
  std::string text = legible(name);
  std::vector<std::size_t> starts;
  for (std::size_t place = 0; place < text.size(); ++place) {
    if (!continues(text[place])) {
      starts.push_back(place);
    }
  }
  if (starts.size() > most) {
    const std::size_t head = starts[most / 2];
    text.replace(head, starts[starts.size() - (most - 1) / 2] - head, "…");
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
}

std::u32string code_points_of(std::string_view text) {
  std::u32string code_points;
  for (std::string_view rest = text; !rest.empty();) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()),
                                         std::ssize(rest), &code);
    if (length < 0) {
      fail("the string \"{}\" is not UTF-8", abridged(text, 60));
    }
    code_points += static_cast<char32_t>(code);
    rest.remove_prefix(length);
  }
  return code_points;
}

std::string utf8_of(std::u32string_view code_points) {
  std::string text;
  for (const char32_t code : code_points) {
    if (!utf8proc_codepoint_valid(static_cast<utf8proc_int32_t>(code))) {
      fail("a string holds {:#x}, which is no character", std::uint32_t{code});
    }
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
    text.append(bytes.begin(), bytes.begin() + length);
  }
  return text;
}

std::string in_case(std::string_view text, bool is_upper) {
  std::u32string letters = code_points_of(text);
  for (char32_t& letter : letters) {
    letter =
        (is_upper ? utf8proc_toupper : utf8proc_tolower)(static_cast<utf8proc_int32_t>(letter));
  }
  return utf8_of(letters);
}

std::string UniqueNames::take(const std::string& wanted) {
  std::string name = wanted.empty() ? "_" : wanted;
  for (std::size_t& number = taken_[name]; number++ > 0;) {
    if (std::string twin = fmt::format("{}_{}", name, number); taken_.emplace(twin, 1).second) {
      return twin;
    }
  }
  return name;
}

}  // namespace stagewise
