#include "libpipeline/text/jinja/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "graph/base/error.hpp"

namespace stagewise::text::jinja {
namespace {

bool begins_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) != 0x80;
}

}  // namespace

std::vector<std::pair<std::size_t, std::size_t>> Text::literal_ranges() const {
  std::vector<std::pair<std::size_t, std::size_t>> ranges;
  for (std::size_t begin = marks_.find('\1'); begin != npos;) {
    const std::size_t end = std::min(marks_.find('\0', begin), size());
    ranges.emplace_back(begin, end);
    begin = marks_.find('\1', end);
  }
  return ranges;
}

void Text::append_bytes(std::string_view bytes) {
  if (size() + bytes.size() > most_text_bytes) {
    fail("a text is longer than the limit of {} MiB", most_text_bytes >> 20);
  }
  spend(1 + bytes.size() / 128);
  bytes_.append(bytes);
}

void Text::append(std::string_view bytes, bool is_literal) {
  append_bytes(bytes);
  marks_.append(bytes.size(), is_literal ? '\1' : '\0');
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  append_bytes(other.view().substr(begin, end - begin));
  marks_.append(other.marks_, begin, end - begin);
}

Text Text::part(std::size_t begin, std::size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

Character character_at(std::string_view text, std::size_t begin) {
  spend();
  utf8proc_int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + begin),
                       static_cast<utf8proc_ssize_t>(text.size() - begin), &code);
  if (length <= 0) {
    fail("a text is not UTF-8");
  }
  return {static_cast<char32_t>(code), begin, begin + length};
}

Character character_before(std::string_view text, std::size_t end) {
  std::size_t begin = end - 1;
  while (begin > 0 && !begins_character(text[begin])) {
    --begin;
  }
  return character_at(text, begin);
}

std::size_t count_characters(std::string_view text) {
  spend_on_bytes(text.size());
  return std::ranges::count_if(text, begins_character);
}

CountedVector<std::uint32_t> character_bounds(std::string_view text) {
  CountedVector<std::uint32_t> bounds;
  bounds.reserve(count_characters(text) + 1);
  for (std::uint32_t place = 0; place <= text.size(); ++place) {
    if (place == text.size() || begins_character(text[place])) {
      bounds.push_back(place);
    }
  }
  return bounds;
}

bool is_space(char32_t code) {
  if (code <= 0x85) {
    return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ') || code == 0x85;
  }
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

std::size_t skip_space(std::string_view text, std::size_t begin) {
  while (begin < text.size()) {
    const Character next = character_at(text, begin);
    if (!is_space(next.code)) {
      break;
    }
    begin = next.end;
  }
  return begin;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    if (!is_space(last.code)) {
      break;
    }
    text = text.substr(0, last.begin);
  }
  return text;
}

std::size_t find_bytes(std::string_view text, std::string_view wanted, std::size_t begin) {
  if (wanted.empty()) {
    return begin;
  }
  const auto* const found = static_cast<const char*>(
      memmem(text.data() + begin, text.size() - begin, wanted.data(), wanted.size()));
  const std::size_t place = found != nullptr ? found - text.data() : npos;
  spend_on_bytes(std::min(place, text.size()) - begin + wanted.size());
  return place;
}

bool is_among(std::string_view word, std::string_view words) {
  for (std::size_t begin = 0; begin < words.size();) {
    const std::size_t end = std::min(words.find(' ', begin), words.size());
    if (words.substr(begin, end - begin) == word) {
      return true;
    }
    begin = end + 1;
  }
  return false;
}

}  // namespace stagewise::text::jinja
