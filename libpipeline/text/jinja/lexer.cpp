#include "libpipeline/text/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/jinja/text.hpp"

namespace stagewise::text::jinja {
namespace {

constexpr std::size_t most_name_bytes = 256;

bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

bool is_in_name(char byte) {
  return is_digit(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') ||
         (byte >= 'A' && byte <= 'Z');
}

/// Jinja ends every line with "\n", and drops the end of the last.
std::string with_plain_line_ends(std::string_view source) {
  std::string text;
  for (std::size_t place = 0; place < source.size(); ++place) {
    if (!source.substr(place).starts_with("\r\n")) {
      text += source[place] == '\r' ? '\n' : source[place];
    }
  }
  return text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0));
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_line_ends(source)) {}

  int line() const { return line_; }

  std::vector<Token> run() {
    while (place_ < source_.size()) {
      std::size_t tag = source_.find('{', place_);
      while (tag != npos && std::string_view("{%#").find(at(tag + 1)) == npos) {
        tag = source_.find('{', tag + 1);
      }
      read_data(std::min(tag, source_.size()));
      if (tag != npos) {
        read_tag();
      }
    }
    add(TokenKind::End, "");
    return std::move(tokens_);
  }

 private:
  char at(std::size_t place) const { return place < source_.size() ? source_[place] : '\0'; }
  std::string_view rest() const { return std::string_view(source_).substr(place_); }
  void add(TokenKind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  void move_to(std::size_t place) {
    line_ += static_cast<int>(std::ranges::count(rest().substr(0, place - place_), '\n'));
    place_ = place;
  }

  void take(TokenKind kind, std::size_t end) {
    add(kind, rest().substr(0, end - place_));
    move_to(end);
  }

  /// The place after the opening of a tag, and after its sign if it has one.
  std::size_t inside(std::size_t tag) const {
    return tag + (at(tag + 2) == '-' || at(tag + 2) == '+' ? 3 : 2);
  }

  /// Reads up to `tag`, less the white space that the tag strips.
  void read_data(std::size_t tag) {
    std::string_view data = rest().substr(0, tag - place_);
    if (at(tag + 2) == '-') {
      data = without_trailing_space(data);
    } else if (tag < source_.size() && at(tag + 1) != '{' && at(tag + 2) != '+') {
      const std::size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || place_ == 0 || at(place_ - 1) == '\n';
      if (starts_line && skip_space(data, last_line) == data.size()) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) {
      add(TokenKind::Data, data);
    }
    move_to(tag);
  }

  /// If a tag ends at `place` with `closing`, the place after the white space that it strips.
  std::size_t after_closing(std::size_t place, std::string_view closing) const {
    const bool is_block = closing != "}}";
    const char sign = at(place);
    place += sign == '-' || (sign == '+' && is_block) ? 1 : 0;
    if (source_.compare(place, 2, closing) != 0) {
      return npos;
    }
    if (sign == '-') {
      return skip_space(source_, place + 2);
    }
    return place + (is_block && sign != '+' && at(place + 2) == '\n' ? 3 : 2);
  }

  /// If the tag holds only `word`, the place of its closing.
  std::size_t closing_after_word(std::size_t tag, std::string_view word) const {
    const std::size_t begin = skip_space(source_, inside(tag));
    if (source_.compare(begin, word.size(), word) != 0) {
      return npos;
    }
    const std::size_t closing = skip_space(source_, begin + word.size());
    return after_closing(closing, "%}") == npos ? npos : closing;
  }

  void read_tag() {
    const char kind = at(place_ + 1);
    if (kind == '#') {
      read_comment();
    } else if (kind == '%' && closing_after_word(place_, "raw") != npos) {
      read_raw();
    } else {
      add(TokenKind::Symbol, rest().substr(0, 2));
      move_to(inside(place_));
      read_code(kind == '%' ? "%}" : "}}");
    }
  }

  void read_comment() {
    const std::size_t end = source_.find("#}", inside(place_));
    if (end == npos) {
      fail("the comment is not closed");
    }
    const bool has_sign = end > inside(place_) && (at(end - 1) == '-' || at(end - 1) == '+');
    move_to(after_closing(end - (has_sign ? 1 : 0), "#}"));
  }

  void read_raw() {
    const std::size_t closing = closing_after_word(place_, "raw");
    if (at(closing) == '+') {
      fail("\"raw\" cannot end with \"+%}}\"");
    }
    // Jinja does not trim the line end after this one tag.
    move_to(at(closing) == '%' ? closing + 2 : after_closing(closing, "%}"));
    std::size_t tag = source_.find("{%", place_);
    while (tag != npos && closing_after_word(tag, "endraw") == npos) {
      tag = source_.find("{%", tag + 1);
    }
    if (tag == npos) {
      fail("\"raw\" has no \"endraw\"");
    }
    read_data(tag);
    move_to(after_closing(closing_after_word(tag, "endraw"), "%}"));
  }

  void read_code(std::string_view closing) {
    // Within a dict, "}}" closes braces and not the tag.
    int braces = 0;
    while (true) {
      move_to(skip_space(source_, place_));
      if (place_ == source_.size()) {
        fail("the template ends before {}", quote(closing));
      }
      if (const std::size_t end = braces > 0 ? npos : after_closing(place_, closing); end != npos) {
        add(TokenKind::Symbol, closing);
        return move_to(end);
      }
      braces += static_cast<int>(at(place_) == '{') - static_cast<int>(at(place_) == '}');
      read_token();
    }
  }

  void read_token() {
    const char first = at(place_);
    if (first == '"' || first == '\'') {
      read_string();
    } else if (is_digit(first)) {
      read_number();
    } else if (is_in_name(first)) {
      const std::size_t size = std::ranges::find_if_not(rest(), is_in_name) - rest().begin();
      if (size > most_name_bytes) {
        fail("a name is longer than the limit of {} characters", most_name_bytes);
      }
      take(TokenKind::Name, place_ + size);
    } else if (is_among(rest().substr(0, 2), "== != <= >= // **")) {
      take(TokenKind::Symbol, place_ + 2);
    } else if (std::string_view("+-*/%~<>=()[]{}.,:|").find(first) != npos) {
      take(TokenKind::Symbol, place_ + 1);
    } else {
      fail("unexpected character {}", quote(rest().substr(0, character_at(rest(), 0).end)));
    }
  }

  std::size_t after_digits(std::size_t place) const {
    while (is_digit(at(place))) {
      ++place;
    }
    return place;
  }

  void read_number() {
    const std::size_t whole = after_digits(place_);
    std::size_t end = whole;
    // In `rows.0.1`, the numbers are indices.
    if (at(place_ - 1) != '.') {
      end = at(end) == '.' && is_digit(at(end + 1)) ? after_digits(end + 1) : end;
      const std::size_t exponent = end + (at(end + 1) == '-' || at(end + 1) == '+' ? 2 : 1);
      end = (at(end) == 'e' || at(end) == 'E') && is_digit(at(exponent)) ? after_digits(exponent)
                                                                         : end;
    }
    take(end == whole ? TokenKind::Integer : TokenKind::Float, end);
  }

  void read_string() {
    std::string text;
    std::size_t place = place_ + 1;
    while (at(place) != at(place_)) {
      if (place + 1 >= source_.size()) {
        fail("the string is not closed");
      }
      if (at(place) == '\\') {
        place = read_escape(place + 1, text);
      } else {
        text += at(place++);
      }
    }
    add(TokenKind::String, text);
    move_to(place + 1);
  }

  /// Adds to `text` what the escape at `place`, after its backslash, stands for. Returns its end.
  std::size_t read_escape(std::size_t place, std::string& text) const {
    const char letter = at(place);
    if (const std::size_t index = std::string_view("abfnrtv\\'\"").find(letter); index != npos) {
      text += "\a\b\f\n\r\t\v\\'\""[index];
      return place + 1;
    }
    const std::size_t width = std::string_view("xuU").find(letter);
    if (width != npos || (letter >= '0' && letter <= '7')) {
      const bool is_hex = width != npos;
      const std::size_t most = is_hex ? std::size_t{2} << width : 3;
      const std::string digits = source_.substr(place + (is_hex ? 1 : 0), most);
      std::uint32_t code = 0;
      const std::size_t count =
          std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8).ptr -
          digits.data();
      if (is_hex && count != most) {
        fail("the escape \\{} needs {} hexadecimal digits", letter, most);
      }
      text += utf8_of(std::u32string(1, code));
      return place + count + (is_hex ? 1 : 0);
    }
    if (letter == 'N' || static_cast<unsigned char>(letter) >= 0x80) {
      fail("a backslash before \"N\" or a character outside ASCII is not supported");
    }
    text += letter == '\n' ? std::string() : std::string{'\\', letter};
    return place + 1;
  }

  std::string source_;
  std::size_t place_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Lexer lexer(source);
  return with_context([&] { return fmt::format("line {}: ", lexer.line()); },
                      [&] { return lexer.run(); });
}

}  // namespace stagewise::text::jinja
