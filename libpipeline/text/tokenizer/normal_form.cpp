// Unicode's normal forms, from utf8proc's tables. Its own routine would lose each character's
// origin, and takes quadratic time over a long run of accents.

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "libpipeline/text/tokenizer/normalizer.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

struct TracedCode {
  utf8proc_int32_t code;
  /// 0 for a starter, such as a letter. Accents are ordered by it.
  utf8proc_propval_t combining_class;
  Origin origin;
};

std::vector<TracedCode> decomposed(const TracedText& text, bool is_compatible) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<TracedCode> codes;
  std::array<utf8proc_int32_t, 18> parts{};  // Unicode promises that none is longer.
  for (std::size_t place = 0; place < text.bytes.size();) {
    const auto [code, size] = character_at(text.bytes, place);
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                               std::ssize(parts), options, nullptr);
    for (int index = 0; index < count; ++index) {
      const utf8proc_int32_t part = parts.at(index);
      codes.push_back({part, utf8proc_get_property(part)->combining_class, text.origins[place]});
    }
    place += size;
  }
  const auto head = std::ranges::count_if(codes, [](auto& part) { return part.origin.is_first; });
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::ranges::find(run, codes.end(), 0, &TracedCode::combining_class);
    if (end - run > 1) {
      std::ranges::stable_sort(run, end, {}, &TracedCode::combining_class);
    }
    run = end == codes.end() ? end : end + 1;
  }
  // The start of the input stays the start, even if its accents have changed places.
  for (std::ptrdiff_t index = 0; head > 0 && index < std::ssize(codes); ++index) {
    codes[index].origin.is_first = index < head;
  }
  return codes;
}

/// Puts `next` into `starter`, if Unicode has one character for the two.
bool absorb(TracedCode& starter, const TracedCode& next) {
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::array pair{starter.code, next.code};
  // utf8proc 2.8 takes the vowel U+11A7 for an empty final consonant, and would swallow it.
  if (next.code == 0x11a7 || utf8proc_normalize_utf32(pair.data(), 2, options) != 1) {
    return false;
  }
  starter.code = pair[0];
  starter.origin.is_literal = starter.origin.is_literal || next.origin.is_literal;
  return true;
}

std::vector<TracedCode> composed(const std::vector<TracedCode>& codes) {
  std::vector<TracedCode> result;
  std::optional<std::size_t> starter;
  for (const TracedCode& next : codes) {
    const bool reaches_starter = starter && (*starter + 1 == result.size() ||
                                             result.back().combining_class < next.combining_class);
    if (reaches_starter && absorb(result[*starter], next)) {
      continue;
    }
    if (next.combining_class == 0) {
      starter = result.size();
    }
    result.push_back(next);
  }
  return result;
}

}  // namespace

Normalizer normal_form(bool composes, bool is_compatible) {
  return [=](const TracedText& text) {
    if (std::ranges::all_of(text.bytes, [](unsigned char byte) { return byte < 0x80; })) {
      return text;
    }
    std::vector<TracedCode> codes = decomposed(text, is_compatible);
    if (composes) {
      codes = composed(codes);
    }
    TracedText result;
    for (const TracedCode& traced : codes) {
      result.append(utf8_of_character(traced.code), traced.origin);
    }
    return result;
  };
}

}  // namespace stagewise::text
