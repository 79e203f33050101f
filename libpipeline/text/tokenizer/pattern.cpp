#include "libpipeline/text/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "graph/base/error.hpp"
#include "libpipeline/text/tokenizer/dialect.hpp"
#include "libpipeline/text/tokenizer/limits.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

std::string pcre_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The search for a pattern in one text.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {
    if (!data_ || !context_) {
      throw std::bad_alloc();
    }
    // A sound pattern may step back over the whole text a few times; only a runaway needs more.
    pcre2_set_match_limit(context_.get(),
                          std::min<std::size_t>(10'000'000 + 16 * text.size(), UINT32_MAX));
  }

  std::optional<Range> next(std::size_t from) const {
    int result = match(from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
      result = match(from, PCRE2_NO_JIT);
    }
    if (result == PCRE2_ERROR_NOMATCH) {
      return std::nullopt;
    }
    if (result < 0) {
      fail("a pattern of the tokenizer gave up on this text: {}", pcre_message(result));
    }
    const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(data_.get());
    return Range{ends[0], ends[1]};
  }

 private:
  int match(std::size_t from, std::uint32_t options) const {
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
  }

  const pcre2_code* code_;
  std::string_view text_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern::Pattern(std::string_view expression, std::uint32_t options) {
  int error = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* const code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                    options | PCRE2_UTF, &error, &place, nullptr);
  if (code == nullptr) {
    fail("the pattern is not valid: {}", pcre_message(error));
  }
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  // Where the system forbids making code, this fails and the pattern is interpreted.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Pattern Pattern::literal(std::string_view text) {
  return {text, PCRE2_LITERAL};
}

Pattern Pattern::regex(std::string_view expression) {
  return {to_pcre_dialect(expression), PCRE2_UCP | PCRE2_MULTILINE};
}

Pattern Pattern::read(const Field& field) {
  const bool is_regex = static_cast<bool>(field["Regex"]);
  const std::string source = field[is_regex ? "Regex" : "String"].text();
  try {
    return is_regex ? regex(source) : literal(source);
  } catch (const Error& error) {
    field.refuse(error.what());
  }
}

void Pattern::scan(std::string_view text, const std::function<void(Range, bool)>& visit) const {
  const Search search(static_cast<const pcre2_code*>(code_.get()), text);
  std::size_t done = 0;
  bool has_matched = false;
  for (std::size_t from = 0; !text.empty() && from <= text.size();) {
    const std::optional<Range> match = search.next(from);
    if (!match) {
      break;
    }
    from = match->end;
    if (match->begin == match->end) {
      from += std::max<std::size_t>(character_at(text, from).size, 1);
      if (has_matched && match->end == done) {
        continue;  // An empty match does not count directly after another match.
      }
    }
    if (done < match->begin) {
      visit({done, match->begin}, false);
    }
    visit(*match, true);
    done = match->end;
    has_matched = true;
  }
  if (done < text.size()) {
    visit({done, text.size()}, false);
  }
}

std::string Pattern::replace(std::string_view text, std::string_view content) const {
  std::string result;
  scan(text, [&](Range range, bool is_match) {
    result += is_match ? content : text.substr(range.begin, range.end - range.begin);
    limits::require_text_fits(result.size());
  });
  return result;
}

}  // namespace stagewise::text
