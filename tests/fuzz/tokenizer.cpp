// A tokenizer.json, and after a zero byte a text for it. Its tokens must be in the vocabulary, and
// all that it decodes must be UTF-8.

#include "libpipeline/text/tokenizer/stream_decoder.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"
#include "tests/fuzz/target.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  const std::size_t end = input.find('\0');
  const auto tokenizer = text::Tokenizer::parse(input.substr(0, end));
  const std::string_view sample = end == std::string_view::npos
                                      ? " the Cafe\u0301s<s> ab\n12 中😀[SEP]</s>"
                                      : input.substr(end + 1);

  const text::Range half{0, sample.size() / 2};
  std::vector<text::Token> tokens = tokenizer.encode_chat(sample, {&half, 1});
  const text::Encoding pair = tokenizer.encode_input(
      sample, sample.size() % 2 == 0 ? std::optional(sample) : std::nullopt, 16);
  if (pair.tokens.size() > 16 || pair.type_ids.size() != pair.tokens.size()) {
    report("an encoding has the wrong length");
  }
  tokens.insert(tokens.end(), pair.tokens.begin(), pair.tokens.end());
  for (const text::Token token : tokens) {
    if (token < 0 || std::cmp_greater_equal(token, tokenizer.size())) {
      report("a token is not in the vocabulary");
    }
  }

  const auto require_valid = [](const std::string& piece) {
    if (text::valid_size(piece) < piece.size()) {
      report("decoded text is not UTF-8");
    }
  };
  // The text's bytes serve as tokens that no encoding would give.
  for (const unsigned char byte : sample) {
    tokens.push_back(byte);
  }
  require_valid(tokenizer.decode(tokens, false));
  text::StreamDecoder stream(tokenizer, pair.tokens);
  for (const text::Token token : tokens) {
    require_valid(stream.push(token));
  }
  require_valid(stream.finish());
}
