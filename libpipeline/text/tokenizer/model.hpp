#pragma once

#include <functional>

#include "libpipeline/text/tokenizer/field.hpp"
#include "libpipeline/text/tokenizer/trie.hpp"

/// A tokenizer's model, which cuts a word into the tokens of its vocabulary.
namespace stagewise::text {

/// Tokens that a model must not make from their spelling. It is made from a flag for each id.
class Barred {
 public:
  explicit Barred(const std::vector<bool>* flags = nullptr) : flags_(flags) {}

  bool contains(Token token) const { return flags_ != nullptr && (*flags_)[token]; }

 private:
  const std::vector<bool>* flags_;
};

struct Vocabulary {
  /// From an object of ids, or from Unigram's list of spellings and scores.
  explicit Vocabulary(const Field& field);

  std::optional<Token> find(std::string_view spelling, Barred barred = Barred()) const;
  /// Appends a token such as <0x0A> for each byte. If it lacks one, it appends none and is false.
  bool append_bytes(std::string_view bytes, Barred barred, std::vector<Token>& tokens) const;

  /// By id. Ids that the file leaves out have none.
  std::vector<std::optional<std::string>> spellings;
  /// How many entries the file has.
  std::size_t count = 0;
  Trie trie;
};

/// Appends the tokens of a word, which is valid UTF-8 and not empty.
using Model = std::function<void(std::string_view word, Barred, std::vector<Token>& tokens)>;

/// The vocabulary must outlive the model.
Model read_model(const Field& field, const Vocabulary& vocabulary);
Model read_bpe(const Field& field, const Vocabulary& vocabulary);
Model read_unigram(const Field& field, const Vocabulary& vocabulary);
Model read_word_piece(const Field& field, const Vocabulary& vocabulary);

/// The token for text that the vocabulary cannot spell. Throws if there is none.
Token require_unknown(std::optional<Token> unknown, std::string_view text);

}  // namespace stagewise::text
