#include "graph/base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

namespace stagewise {
namespace {

bool continues(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

/// The bytes of the character that `text` starts with; 0 if it is none that XML allows.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (continues(text[0]) || lead > 0xf4 || length > text.size() ||
      !std::ranges::all_of(text.substr(1, length - 1), continues)) {
    return 0;
  }
  std::uint32_t code = length == 1 ? lead : lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    code = code << 6 | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr std::array<std::uint32_t, 4> least{0x20, 0xa0, 0x800, 0x10000};
  const bool is_excluded =
      code == 0x7f || (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= least.at(length - 1) && code <= 0x10ffff && !is_excluded ? length : 0;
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

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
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
