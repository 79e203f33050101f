#include "libpipeline/text/jinja/strings.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace stagewise::text::jinja {
namespace {

/// Where the first `most` occurrences of `wanted` begin. They do not overlap.
CountedVector<std::size_t> occurrences(std::string_view text, std::string_view wanted,
                                       std::int64_t most) {
  if (wanted.empty()) {
    fail("the separator is empty");
  }
  CountedVector<std::size_t> places;
  for (std::size_t begin = 0; std::ssize(places) != most;) {
    const std::size_t place = find_bytes(text, wanted, begin);
    if (place == npos) {
      break;
    }
    places.push_back(place);
    begin = place + wanted.size();
  }
  return places;
}

Items parts_between(const Text& text, const CountedVector<std::size_t>& places, std::size_t gap) {
  Items parts;
  std::size_t begin = 0;
  for (const std::size_t place : places) {
    parts.emplace_back(text.part(begin, place));
    begin = place + gap;
  }
  parts.emplace_back(text.part(begin));
  return parts;
}

bool ends_line(char32_t code) {
  return std::u32string_view(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029").find(code) != npos;
}

}  // namespace

Text strip(const Text& text, const std::optional<Value>& characters, Sides sides) {
  const std::string_view bytes = text.view();
  const auto is_stripped = [&](const Character& character) {
    if (!is_given(characters)) {
      return is_space(character.code);
    }
    return find_bytes(characters->text().view(),
                      bytes.substr(character.begin, character.end - character.begin)) != npos;
  };
  std::size_t begin = 0;
  std::size_t end = text.size();
  while (sides != Sides::Right && begin < end && is_stripped(character_at(bytes, begin))) {
    begin = character_at(bytes, begin).end;
  }
  while (sides != Sides::Left && begin < end && is_stripped(character_before(bytes, end))) {
    end = character_before(bytes, end).begin;
  }
  return text.part(begin, end);
}

Items split(const Text& text, std::string_view separator, std::int64_t most) {
  return parts_between(text, occurrences(text.view(), separator, most), separator.size());
}

Items split_from_right(const Text& text, std::string_view separator, std::int64_t most) {
  spend_on_bytes(text.size() + separator.size());
  auto places = occurrences(std::string(text.view().rbegin(), text.view().rend()),
                            std::string(separator.rbegin(), separator.rend()), most);
  std::ranges::reverse(places);
  for (std::size_t& place : places) {
    place = text.size() - place - separator.size();
  }
  return parts_between(text, places, separator.size());
}

Items split_at_space(const Text& text, std::int64_t most) {
  const std::string_view bytes = text.view();
  Items parts;
  for (std::size_t begin = skip_space(bytes); begin < bytes.size();) {
    std::size_t end = std::ssize(parts) == most ? bytes.size() : begin;
    while (end < bytes.size() && !is_space(character_at(bytes, end).code)) {
      end = character_at(bytes, end).end;
    }
    parts.emplace_back(text.part(begin, end));
    begin = skip_space(bytes, end);
  }
  return parts;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, std::int64_t most) {
  if (!old.empty()) {
    return join(split(text, old, most), replacement);
  }
  const auto bounds = character_bounds(text.view());
  const std::int64_t count = most < 0 ? std::ssize(bounds) : std::min(most, std::ssize(bounds));
  return join(parts_between(text, {bounds.begin(), bounds.begin() + count}, 0), replacement);
}

Items split_lines(const Text& text, bool keep_ends) {
  Items lines;
  std::size_t begin = 0;
  for (std::size_t place = 0; place < text.size();) {
    const Character next = character_at(text.view(), place);
    place = next.end + (text.view().substr(place).starts_with("\r\n") ? 1 : 0);
    if (ends_line(next.code)) {
      lines.emplace_back(text.part(begin, keep_ends ? place : next.begin));
      begin = place;
    }
  }
  if (begin < text.size()) {
    lines.emplace_back(text.part(begin));
  }
  return lines;
}

Text join(const Items& items, const Text& separator) {
  Text result;
  for (const Value& item : items) {
    if (&item != items.data()) {
      result.append(separator);
    }
    result.append(item.text());
  }
  return result;
}

}  // namespace stagewise::text::jinja
