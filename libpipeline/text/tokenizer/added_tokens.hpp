#pragma once

#include <map>

#include "libpipeline/text/tokenizer/model.hpp"
#include "libpipeline/text/tokenizer/normalizer.hpp"

/// Tokens such as <|im_end|>, which are found in a text before a model sees the rest.
namespace stagewise::text {

struct AddedToken {
  std::string content;
  /// What is searched for, and decoded: the content, after the normalizer if `is_normalized`.
  std::string spelling = {};
  bool is_special = false;
  bool is_normalized = false;
  bool is_single_word = false;
  /// It takes the white space on that side with it.
  bool strips_left = false;
  bool strips_right = false;
};

class AddedTokens {
 public:
  /// An added token, or the text between two. The range is never empty.
  struct Segment {
    Range range;
    std::optional<Token> token = {};
  };

  AddedTokens(const Field& list, const Vocabulary& vocabulary, const Normalizer& normalizer);

  /// Splits at the tokens that are found before normalizing, or at those that are found after it.
  /// The leftmost wins, and then the longest. A special token with a literal byte does not count.
  std::vector<Segment> split(const TracedText& text, bool is_normalized) const;

  std::optional<Token> find(std::string_view content) const;
  const std::map<Token, AddedToken>& by_id() const { return tokens_; }

 private:
  std::optional<Segment> longest_at(const TracedText& text, std::size_t place,
                                    bool is_normalized) const;

  std::map<Token, AddedToken> tokens_;
  std::map<std::string, Token, std::less<>> ids_;
  Trie raw_;
  Trie normalized_;
};

}  // namespace stagewise::text
