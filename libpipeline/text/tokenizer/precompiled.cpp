// SentencePiece's table of replacements, which T5 and XLM-R carry in base64. It holds the size of a
// double-array trie, the trie's 32-bit units, and the replacements, each with a zero byte after it.

#include <openssl/evp.h>
#include <utf8proc.h>

#include <cstring>

#include "graph/base/error.hpp"
#include "libpipeline/text/tokenizer/normalizer.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

std::string bytes_of_base64(const Field& field) {
  std::string text = field.text();
  const std::size_t digits = text.find_last_not_of('=') + 1;
  // OpenSSL takes only whole groups of four digits, and decodes their padding too.
  text.resize((digits + 3) / 4 * 4, '=');
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  if (size < 0) {
    field.refuse("it is not base64");
  }
  return bytes.substr(0, digits * 3 / 4);
}

/// Where the grapheme cluster that starts at `place` ends.
std::size_t end_of_cluster(std::string_view text, std::size_t place) {
  utf8proc_int32_t state = 0;
  Character last = character_at(text, place);
  for (place += last.size; place < text.size(); place += last.size) {
    const Character next = character_at(text, place);
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return place;
}

class CharacterMap {
 public:
  explicit CharacterMap(const Field& field) {
    const std::string bytes = bytes_of_base64(field);
    std::uint32_t size = 0;
    std::memcpy(&size, bytes.data(), std::min(sizeof size, bytes.size()));
    if (size == 0 || size % sizeof size != 0 || sizeof size + size > bytes.size()) {
      field.refuse("the table is cut short");
    }
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), bytes.data() + sizeof size, size);
    replacements_ = bytes.substr(sizeof size + size);
    if (valid_size(replacements_) < replacements_.size()) {
      field.refuse("the table's replacements are not UTF-8");
    }
  }

  /// As in `tokenizers`, a cluster of up to five bytes is looked up whole, and any other character
  /// by character.
  TracedText operator()(const TracedText& text) const {
    const std::string_view bytes = text.bytes;
    TracedText result;
    const auto replace = [&](Range range) {
      const auto replacement = find(bytes.substr(range.begin, range.end - range.begin));
      if (replacement) {
        result.append(*replacement, text.origin_of(range));
      }
      return replacement.has_value();
    };
    for (std::size_t place = 0; place < bytes.size();) {
      const std::size_t end = end_of_cluster(bytes, place);
      if (end - place < 6 && replace({place, end})) {
        place = end;
      }
      while (place < end) {
        const Range character{place, place + character_at(bytes, place).size};
        if (!replace(character)) {
          result.append(text, character);
        }
        place = character.end;
      }
    }
    return result;
  }

 private:
  static void require_sound(bool is_sound) {
    if (!is_sound) {
      fail("the tokenizer's precompiled_charsmap is damaged");
    }
  }

  std::uint32_t unit_at(std::size_t place) const {
    require_sound(place < units_.size());
    return units_[place];
  }

  /// The replacement for the shortest key that the text starts with.
  std::optional<std::string_view> find(std::string_view text) const {
    constexpr std::uint32_t is_value = 1U << 31;
    constexpr std::uint32_t has_long_offset = 1U << 9;
    constexpr std::uint32_t ends_key = 1U << 8;
    const auto offset_of = [](std::uint32_t unit) {
      return (unit >> 10) << ((unit & has_long_offset) != 0 ? 8 : 0);
    };
    std::size_t place = offset_of(units_[0]);
    for (const unsigned char byte : text) {
      place ^= byte;
      const std::uint32_t unit = unit_at(place);
      if (byte == 0 || (unit & (is_value | 0xff)) != byte) {
        break;
      }
      place ^= offset_of(unit);
      if ((unit & ends_key) != 0) {
        const std::size_t start = unit_at(place) & ~is_value;
        require_sound(start < replacements_.size() && character_at(replacements_, start).size > 0);
        return replacements_.c_str() + start;
      }
    }
    return std::nullopt;
  }

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer read_precompiled(const Field& field) {
  return CharacterMap(field);
}

}  // namespace stagewise::text
