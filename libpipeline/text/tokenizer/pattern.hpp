#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "libpipeline/text/tokenizer/field.hpp"

/// The strings and regular expressions at which tokenizers split and replace.
namespace stagewise::text {

/// Cheap to copy, and safe to share among threads.
class Pattern {
 public:
  static Pattern literal(std::string_view text);
  /// In the dialect of Oniguruma, which tokenizer files use. What PCRE2 would take in another sense
  /// is translated or refused.
  static Pattern regex(std::string_view expression);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const Field& field);

  /// Visits the matches and the gaps between them, in order. The text must be valid UTF-8.
  void scan(std::string_view text, const std::function<void(Range, bool is_match)>& visit) const;
  std::string replace(std::string_view text, std::string_view content) const;

 private:
  Pattern(std::string_view expression, std::uint32_t options);

  std::shared_ptr<const void> code_;
};

}  // namespace stagewise::text
