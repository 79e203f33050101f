#include "libpipeline/text/tokenizer/dialect.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "graph/base/error.hpp"

namespace stagewise::text {
namespace {

class DialectTranslator {
 public:
  explicit DialectTranslator(std::string_view expression) : rest_(expression) {}

  std::string translate() {
    std::string result;
    while (!rest_.empty()) {
      if (rest_.starts_with('\\')) {
        result += escape();
      } else {
        result += class_depth_ > 0 ? within_class() : outside_class();
      }
    }
    return result;
  }

 private:
  std::string take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  [[noreturn]] static void refuse(std::string_view construct) {
    fail("{} is not supported in a pattern", quote(construct));
  }

  void refuse_any(std::initializer_list<std::string_view> constructs) const {
    for (const std::string_view construct : constructs) {
      if (rest_.starts_with(construct)) {
        refuse(construct);
      }
    }
  }

  std::string escape() {
    std::string taken = take(2);
    const char letter = taken.back();
    if (letter == 's' || letter == 'S') {  // PCRE2's own also takes U+180E.
      return letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
    }
    if (letter == 'w' || (letter == 'W' && class_depth_ == 0)) {
      const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
      // Outside a class, Oniguruma also counts the superscripts and fractions of Latin-1.
      return class_depth_ > 0 ? word : (letter == 'w' ? "[" : "[^") + word + "²³¹¼½¾]";
    }
    if (letter == 'u') {
      return "\\x{" + take(4) + "}";
    }
    if (letter == 'x' && rest_.starts_with('{')) {
      return taken + take(rest_.find('}') + 1);
    }
    if ((letter == 'p' || letter == 'P') && rest_.starts_with('{')) {
      return taken + property();
    }
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
        std::string_view("dDrntfaexAzZ").find(letter) == std::string_view::npos) {
      refuse(taken);
    }
    return taken;
  }

  /// To PCRE2, the bare name of a script also takes the punctuation that scripts share.
  std::string property() {
    constexpr std::array scripts{"{Han}",    "{Hiragana}", "{Katakana}",  "{Hangul}",
                                 "{Latin}",  "{Greek}",    "{Cyrillic}",  "{Arabic}",
                                 "{Hebrew}", "{Thai}",     "{Devanagari}"};
    std::string name = take(rest_.find('}') + 1);
    if (std::ranges::count(scripts, name) > 0) {
      return name.insert(1, "sc:");
    }
    // A general category has one letter or two.
    if (name.size() > 4) {
      refuse("\\p" + name);
    }
    return name;
  }

  /// A class within a class only adds its members, so its brackets are dropped.
  std::string within_class() {
    refuse_any({"&&", "[^", "[:", "[-", "-["});
    if (class_depth_ > 1) {
      refuse_any({"-]", "]-"});
    }
    const std::string taken = take(1);
    class_depth_ += static_cast<int>(taken == "[") - static_cast<int>(taken == "]");
    return class_depth_ > 0 && (taken == "[" || taken == "]") ? "" : taken;
  }

  std::string outside_class() {
    refuse_any({"(*", "{,", "}+", "[]", "[^]"});
    constexpr std::array groups{"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    const auto is_next = [&](const char* group) { return rest_.starts_with(group); };
    if (rest_.starts_with("(?") && std::ranges::none_of(groups, is_next)) {
      refuse(rest_.substr(0, 3));
    }
    class_depth_ = rest_.starts_with('[') ? 1 : 0;
    return take(1);
  }

  std::string_view rest_;
  int class_depth_ = 0;
};

}  // namespace

std::string to_pcre_dialect(std::string_view expression) {
  return DialectTranslator(expression).translate();
}

}  // namespace stagewise::text
