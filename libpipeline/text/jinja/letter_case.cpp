// Upper, lower and title case by Unicode's full rules, under which "ß" becomes "SS".

#include <utf8proc.h>

#include <array>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/strings.hpp"

namespace stagewise::text::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

char32_t map_letter(utf8proc_int32_t (*mapping)(utf8proc_int32_t), char32_t code) {
  return static_cast<char32_t>(mapping(static_cast<utf8proc_int32_t>(code)));
}

bool is_cased(char32_t code) {
  // The first and the last of each range of raised, lowered and boxed letters that count as cased.
  constexpr std::u32string_view ranges =
      U"\xaa\xaa\xba\xba\x2b0\x2b8\x2c0\x2c1\x2e0\x2e4\x37a\x37a\x1d2c\x1dbf\x2071\x2071\x207f"
      U"\x207f"
      U"\x2090\x209c\x2c7c\x2c7d\xa69c\xa69d\xa770\xa770\xa7f8\xa7f9\xab5c\xab5f\x10780\x10780"
      U"\x10783\x107ba\x1f130\x1f149\x1f150\x1f169\x1f170\x1f189";
  for (std::size_t index = 0; index < ranges.size() && code >= ranges[index]; index += 2) {
    if (code <= ranges[index + 1]) {
      return true;
    }
  }
  return (category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LT) ||
         map_letter(utf8proc_tolower, code) != map_letter(utf8proc_toupper, code);
}

bool is_case_ignorable(char32_t code) {
  const auto category = category_of(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK || std::u32string_view(U"'.:·‘’").find(code) != npos;
}

/// Whether a word has letters before this one and none after it.
bool ends_word(std::string_view text, const Character& letter) {
  Character before = letter;
  do {
    if (before.begin == 0) {
      return false;
    }
    before = character_before(text, before.begin);
  } while (is_case_ignorable(before.code));
  for (Character after = letter; after.end < text.size();) {
    after = character_at(text, after.end);
    if (!is_case_ignorable(after.code)) {
      return is_cased(before.code) && !is_cased(after.code);
    }
  }
  return is_cased(before.code);
}

std::u32string lower_letter(std::string_view text, const Character& letter) {
  if (letter.code == U'İ') {
    return U"i\u0307";
  }
  if (letter.code == U'Σ' && ends_word(text, letter)) {
    return U"ς";
  }
  return {map_letter(utf8proc_tolower, letter.code)};
}

/// The letters that become several are those that case folding expands.
std::u32string upper_letter(char32_t code) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), folded.data(),
                                             folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count <= 1 || category_of(code) == UTF8PROC_CATEGORY_LU) {
    return {map_letter(utf8proc_toupper, code)};
  }
  std::u32string letters;
  for (std::ptrdiff_t index = 0; index < count; ++index) {
    letters += static_cast<char32_t>(utf8proc_toupper(folded.at(index)));
  }
  return letters;
}

std::u32string title_letter(char32_t code) {
  if (upper_letter(code).size() > 1) {
    fail("the title case of \"{}\" is not supported", utf8_of({&code, 1}));
  }
  return {map_letter(utf8proc_totitle, code)};
}

bool separates_words(char32_t code, Case wanted) {
  if (wanted == Case::JinjaTitle) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != npos;
  }
  return wanted == Case::Title && !is_cased(code);
}

}  // namespace

Text change_case(const Text& text, Case wanted) {
  Text result;
  bool begins_word = true;
  for (std::size_t place = 0; place < text.size();) {
    const Character letter = character_at(text.view(), place);
    std::u32string changed;
    if (wanted == Case::Upper || (wanted == Case::JinjaTitle && begins_word)) {
      changed = upper_letter(letter.code);
    } else if (wanted != Case::Lower && begins_word) {
      changed = title_letter(letter.code);
    } else {
      changed = lower_letter(text.view(), letter);
    }
    result.append(utf8_of(changed), text.is_literal(place));
    begins_word = separates_words(letter.code, wanted);
    place = letter.end;
  }
  return result;
}

}  // namespace stagewise::text::jinja
