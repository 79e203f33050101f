// BERT's model. It takes the longest token that fits, again and again. A word that it cannot finish
// becomes one unknown token.

#include "libpipeline/text/tokenizer/model.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

class WordPiece {
 public:
  WordPiece(const Field& field, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(vocabulary.find(field["unk_token"].text())),
        most_characters_(field["max_input_chars_per_word"].count()) {
    const std::string prefix = field["continuing_subword_prefix"].text();
    std::vector<Trie::Entry> entries;
    for (Token token = 0; token < std::ssize(vocabulary.spellings); ++token) {
      const std::optional<std::string>& spelling = vocabulary.spellings[token];
      if (spelling && spelling->starts_with(prefix)) {
        entries.push_back({std::string_view(*spelling).substr(prefix.size()), token});
      }
    }
    continuations_ = Trie(std::move(entries));
  }

  void operator()(std::string_view word, Barred barred, std::vector<Token>& tokens) const {
    const std::size_t before = tokens.size();
    if (is_too_long(word) || !append_pieces(word, barred, tokens)) {
      tokens.resize(before);
      tokens.push_back(require_unknown(unknown_, word));
    }
  }

 private:
  bool is_too_long(std::string_view word) const {
    std::size_t count = 0;
    for (std::size_t place = 0; place < word.size(); place += character_at(word, place).size) {
      ++count;
    }
    return count > most_characters_;
  }

  bool append_pieces(std::string_view rest, Barred barred, std::vector<Token>& tokens) const {
    for (const Trie* trie = &vocabulary_.trie; !rest.empty(); trie = &continuations_) {
      std::size_t longest = 0;
      Token found = 0;
      trie->for_each_prefix(rest, [&](std::size_t size, Token token) {
        if (!barred.contains(token)) {
          longest = size;
          found = token;
        }
      });
      if (longest == 0) {
        return false;
      }
      tokens.push_back(found);
      rest.remove_prefix(longest);
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  /// The tokens that go on a word, without their "##".
  Trie continuations_;
  std::optional<Token> unknown_;
  std::size_t most_characters_;
};

}  // namespace

Model read_word_piece(const Field& field, const Vocabulary& vocabulary) {
  return WordPiece(field, vocabulary);
}

}  // namespace stagewise::text
