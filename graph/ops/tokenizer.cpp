// The operators with regular expressions: RegexFullMatch, and ONNX Runtime's Tokenizer, which
// scikit-learn's text pipelines are exported with. Both are defined by RE2's syntax.

#include <re2/re2.h>

#include "graph/base/text.hpp"
#include "graph/ops/strings.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

/// Some releases of RE2 take no `std::string_view`.
re2::StringPiece piece_of(std::string_view text) {
  return {text.data(), text.size()};
}

using Tokens = std::vector<std::string_view>;

std::unique_ptr<const RE2> compile_expression(const std::string& pattern, bool prefers_longest) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(prefers_longest);
  auto expression = std::make_unique<const RE2>(pattern, options);
  if (!expression->ok()) {
    fail("the pattern {} is not valid: {}", quote(pattern), printable(expression->error()));
  }
  return expression;
}

struct FullMatcher {
  explicit FullMatcher(const Attributes& attributes)
      : expression(compile_expression(attributes.required<std::string>("pattern"), false)) {}

  std::unique_ptr<const RE2> expression;
};

Types full_match_type(const Call& call) {
  string_type(call);
  call.attributes().parsed<FullMatcher>();
  return {ElementType::Bool};
}

void evaluate_full_match(const Call& call, Outputs outputs) {
  const auto matcher = call.attributes().parsed<FullMatcher>();
  std::ranges::transform(
      strings_in(call.value(0)), outputs[0].values<bool>().begin(),
      [&](auto text) { return RE2::FullMatch(piece_of(text), *matcher->expression); });
}

class Tokenizer {
 public:
  explicit Tokenizer(const Attributes& attributes)
      : least_letters_(attributes.required<std::int64_t>("mincharnum")) {
    const std::vector<std::string> separators = attributes.texts("separators");
    if (separators.empty() || separators == std::vector<std::string>{""}) {
      const std::string pattern =
          separators.empty() ? attributes.required<std::string>("tokenexp") : ".";
      token_ = compile_expression(pattern == "." ? "(?s)." : pattern, true);
    } else {
      separators_ = mapped(separators, [](auto& one) { return compile_expression(one, true); });
    }
  }

  Tokens operator()(std::string_view text) const {
    code_points_of(text);  // It throws unless the text is UTF-8.
    Tokens tokens = token_ ? matches_in(text) : Tokens{text};
    for (const auto& separator : separators_) {
      for (const std::string_view token : std::exchange(tokens, {})) {
        separate(token, *separator, tokens);
      }
    }
    return tokens;
  }

 private:
  static bool starts_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

  /// The first match from `start` on. It has no data if there is none.
  static std::string_view search(const RE2& expression, std::string_view text, std::size_t start) {
    re2::StringPiece match;
    return expression.Match(piece_of(text), start, text.size(), RE2::UNANCHORED, &match, 1)
               ? std::string_view(match.data(), match.size())
               : std::string_view();
  }

  static std::size_t after_letter(std::string_view text, std::size_t start) {
    const std::string_view rest = text.substr(std::min(start + 1, text.size()));
    return start + 1 + (std::ranges::find_if(rest, starts_letter) - rest.begin());
  }

  bool is_long_enough(std::string_view token) const {
    return !token.empty() && std::ranges::count_if(token, starts_letter) >= least_letters_;
  }

  Tokens matches_in(std::string_view text) const {
    Tokens tokens;
    for (std::size_t start = 0; start < text.size();) {
      const std::string_view match = search(*token_, text, start);
      if (match.data() == nullptr) {
        break;
      }
      start = match.data() - text.data();
      start = is_long_enough(match) ? start + tokens.emplace_back(match).size()
                                    : after_letter(text, start);
    }
    return tokens;
  }

  void separate(std::string_view text, const RE2& separator, Tokens& tokens) const {
    for (std::size_t start = 0; start < text.size();) {
      const std::string_view match = search(separator, text, start);
      const std::size_t end = match.data() != nullptr ? match.data() - text.data() : text.size();
      if (const std::string_view token = text.substr(start, end - start); is_long_enough(token)) {
        tokens.push_back(token);
      }
      start = match.empty() ? after_letter(text, end) : end + match.size();
    }
  }

  std::int64_t least_letters_;
  /// Either this, or else separators.
  std::unique_ptr<const RE2> token_;
  std::vector<std::unique_ptr<const RE2>> separators_;
};

Shapes tokenised_shape(const Call& call) {
  call.require_rank(0, 1, 2);
  call.attributes().parsed<Tokenizer>();
  return {concatenated(call.shape(0), Shape{free_size})};
}

std::vector<Tensor> produce_tokens(const Call& call, const RunBody& /*run_body*/) {
  auto lists = mapped(strings_in(call.value(0)), *call.attributes().parsed<Tokenizer>());
  for (Tokens& tokens : lists) {
    if (call.attributes().flag("mark")) {
      tokens.insert(tokens.begin(), "\x02");
      tokens.emplace_back("\x03");
    }
  }
  return {padded_lists(call.shape(0), lists, call.attributes().required<std::string>("pad_value"))};
}

}  // namespace

Operators tokenizer_operators() {
  return {{.type = "RegexFullMatch", .types = full_match_type, .evaluate = evaluate_full_match},
          {.type = "com.microsoft.Tokenizer",
           .types = string_type,
           .shapes = tokenised_shape,
           .produce = produce_tokens}};
}

}  // namespace stagewise
