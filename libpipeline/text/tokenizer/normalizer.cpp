#include "libpipeline/text/tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "libpipeline/text/tokenizer/limits.hpp"
#include "libpipeline/text/tokenizer/pattern.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

/// Replaces each character by what `rule` makes of it.
Normalizer by_character(std::string (*rule)(char32_t)) {
  return [rule](const TracedText& text) {
    TracedText result;
    for (std::size_t place = 0; place < text.bytes.size();) {
      const auto [code, size] = character_at(text.bytes, place);
      result.append(rule(code), text.origins[place]);
      place += size;
    }
    return result;
  };
}

std::string lowered(char32_t code) {
  // Only the capital I with a dot becomes two characters.
  return code == 0x130 ? "i\u0307"
                       : utf8_of_character(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

std::string unless_nonspacing_mark(char32_t code) {
  return category_of(code) == UTF8PROC_CATEGORY_MN ? "" : utf8_of_character(code);
}

std::string unless_mark(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category == UTF8PROC_CATEGORY_MC || category == UTF8PROC_CATEGORY_ME
             ? ""
             : unless_nonspacing_mark(code);
}

/// BERT drops control characters, and makes all white space plain.
std::string cleaned(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  const bool is_control = category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
                          category == UTF8PROC_CATEGORY_CO || code == 0xfffd;
  if (is_control && code != '\t' && code != '\n' && code != '\r') {
    return "";
  }
  return is_white_space(code) ? " " : utf8_of_character(code);
}

/// BERT makes a word of each Chinese character.
std::string spaced_if_chinese(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 7> blocks{{{0x3400, 0x4dbf},
                                                           {0x4e00, 0x9fff},
                                                           {0xf900, 0xfaff},
                                                           {0x20000, 0x2a6df},
                                                           {0x2a700, 0x2b81f},
                                                           {0x2b920, 0x2ceaf},
                                                           {0x2f800, 0x2fa1f}}};
  const bool is_chinese = std::ranges::any_of(
      blocks, [&](const auto& block) { return code >= block[0] && code <= block[1]; });
  return is_chinese ? " " + utf8_of_character(code) + " " : utf8_of_character(code);
}

Normalizer in_turn(std::vector<Normalizer> steps) {
  return [steps = std::move(steps)](TracedText text) {
    for (const Normalizer& step : steps) {
      text = step(text);
    }
    return text;
  };
}

Normalizer read_bert_normalizer(const Field& field) {
  std::vector<Normalizer> steps;
  if (field["clean_text"].flag(true)) {
    steps.push_back(by_character(cleaned));
  }
  if (field["handle_chinese_chars"].flag(true)) {
    steps.push_back(by_character(spaced_if_chinese));
  }
  const bool lowers = field["lowercase"].flag(true);
  if (field["strip_accents"].flag(lowers)) {
    steps.push_back(normal_form(false, false));
    steps.push_back(by_character(unless_nonspacing_mark));
  }
  if (lowers) {
    steps.push_back(by_character(lowered));
  }
  return in_turn(std::move(steps));
}

Normalizer read_strip_normalizer(const Field& field) {
  return [left = field["strip_left"].flag(true),
          right = field["strip_right"].flag(true)](const TracedText& text) {
    const std::size_t begin = left ? skip_white_space(text.bytes, 0) : 0;
    const std::size_t end = right ? size_without_white_space(text.bytes) : text.bytes.size();
    TracedText result;
    result.append(text, {begin, std::max(begin, end)});
    return result;
  };
}

Normalizer read_replace_normalizer(const Field& field) {
  return [pattern = Pattern::read(field["pattern"]),
          content = field["content"].text()](const TracedText& text) {
    TracedText result;
    pattern.scan(text.bytes, [&](Range range, bool is_match) {
      if (is_match) {
        // As in `tokenizers`, the content takes the place of the match's last character.
        Origin origin = text.origins[std::max<std::size_t>(range.end, 1) - 1];
        origin.is_literal = origin.is_literal || text.has_literal(range);
        result.append(content, origin);
      } else {
        result.append(text, range);
      }
    });
    return result;
  };
}

Normalizer read_prepend(const Field& field) {
  return [prefix = field["prepend"].text()](const TracedText& text) {
    TracedText result;
    if (!text.bytes.empty()) {
      result.append(prefix, text.origins.front());
      result.append(text, {0, text.bytes.size()});
    }
    return result;
  };
}

Normalizer read_normalizer_step(const Field& field) {
  const std::string type = field["type"].text();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return normal_form(type.ends_with('C'), type.starts_with("NFK"));
  }
  if (type == "Lowercase") {
    return by_character(lowered);
  }
  if (type == "StripAccents") {
    return by_character(unless_mark);
  }
  if (type == "Strip") {
    return read_strip_normalizer(field);
  }
  if (type == "Replace") {
    return read_replace_normalizer(field);
  }
  if (type == "Prepend") {
    return read_prepend(field);
  }
  if (type == "BertNormalizer") {
    return read_bert_normalizer(field);
  }
  if (type == "Precompiled") {
    return read_precompiled(field["precompiled_charsmap"]);
  }
  field.refuse_type();
}

}  // namespace

void TracedText::append(std::string_view more, Origin origin) {
  limits::require_text_fits(bytes.size() + more.size());
  bytes += more;
  origins.resize(bytes.size(), origin);
}

void TracedText::append(const TracedText& other, Range range) {
  bytes.append(other.bytes, range.begin, range.end - range.begin);
  origins.insert(origins.end(), other.origins.data() + range.begin,
                 other.origins.data() + range.end);
}

bool TracedText::has_literal(Range range) const {
  return std::ranges::any_of(origins.data() + range.begin, origins.data() + range.end,
                             &Origin::is_literal);
}

Normalizer read_normalizer(const Field& field) {
  std::vector<Normalizer> steps;
  for (const Field& step : field.steps("normalizers")) {
    steps.push_back(read_normalizer_step(step));
  }
  return in_turn(std::move(steps));
}

}  // namespace stagewise::text
