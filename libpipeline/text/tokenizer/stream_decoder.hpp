#pragma once

#include <functional>

#include "libpipeline/text/tokenizer/tokenizer.hpp"

/// Showing generated text while its tokens arrive.
namespace stagewise::text {

/// For one sequence, on one thread at a time. Its pieces, joined, are the text that the tokens add
/// after the prompt, so a word keeps its leading space. Special tokens are skipped.
class StreamDecoder {
 public:
  StreamDecoder(Tokenizer tokenizer, std::span<const Token> prompt);

  /// The new text, in valid UTF-8. It is empty while a character is unfinished. The time that it
  /// takes does not grow with the sequence.
  std::string push(Token token);
  /// U+FFFD for a character that was left unfinished, or else nothing.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  /// A `Decoder` of this sequence's own.
  std::function<std::string(std::vector<std::string>, bool)> decoder_;
};

}  // namespace stagewise::text
