#pragma once

#include "libpipeline/embed/folder.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

namespace stagewise::embed {

/// From texts to an encoder's tokens, with the folder's prompt and within its limit.
class TextReader {
 public:
  struct Tokens : text::Encoding {
    bool is_truncated = false;
  };

  /// `graph_length` is the graph's fixed number of tokens, if it has one.
  TextReader(const EncoderFolder& folder, std::optional<std::int64_t> graph_length);

  std::int64_t max_tokens() const { return max_tokens_; }
  text::Padding padding() const { return tokenizer_.padding(); }
  /// How many tokens at the start of every text are the prompt's, or come before those.
  std::int64_t prompt_tokens() const;

  Tokens read(std::string_view text, std::optional<std::string_view> pair) const;

 private:
  /// A start of the text, whose first `max_tokens()` tokens are those of the whole.
  std::string_view enough_of(std::string_view text) const;

  std::string prompt_;
  std::int64_t max_tokens_ = 0;
  text::Tokenizer tokenizer_;
};

}  // namespace stagewise::embed
