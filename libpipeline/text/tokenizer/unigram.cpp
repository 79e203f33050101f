// The Unigram model. Of all ways to cut a word into tokens, Viterbi's algorithm finds the one whose
// scores have the highest sum.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libpipeline/text/tokenizer/model.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

/// The score as `tokenizers` reads it: all its digits as a whole number, over a power of ten. That
/// may be off in the last bit, which decides ties such as "---" "-" against "-" "---" in T5.
double as_tokenizers_reads(double score) {
  std::string digits = fmt::format("{}", score);
  const std::size_t point = digits.find('.');
  if (point == std::string::npos || digits.find('e') != std::string::npos) {
    return score;
  }
  digits.erase(point, 1);
  return static_cast<double>(std::stoll(digits)) / std::pow(10.0, digits.size() - point);
}

class Unigram {
 public:
  Unigram(const Field& field, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), falls_back_to_bytes_(field["byte_fallback"].flag(false)) {
    const Field entries = field["vocab"];
    for (std::size_t index = 0; index < entries.size(); ++index) {
      scores_.push_back(as_tokenizers_reads(entries.item(index).item(1).number()));
    }
    if (scores_.empty()) {
      entries.refuse("it is empty");
    }
    unknown_score_ = std::ranges::min(scores_) - 10;  // SentencePiece's penalty.
    if (const Field unknown = field["unk_id"]) {
      if (unknown.count() >= scores_.size()) {
        unknown.refuse("it is not in the vocabulary");
      }
      unknown_ = unknown.id();
    }
  }

  void operator()(std::string_view word, Barred barred, std::vector<Token>& tokens) const {
    const std::vector<Path> best = best_paths(word, barred);
    // From the end backwards, with each run of unknown characters as one piece.
    std::vector<Range> pieces;
    for (std::size_t end = word.size(); end > 0; end = best[end].start) {
      if (!pieces.empty() && best[end].token == unknown_ &&
          best[pieces.back().end].token == unknown_) {
        pieces.back().begin = best[end].start;
      } else {
        pieces.push_back({best[end].start, end});
      }
    }
    std::ranges::reverse(pieces);
    for (const auto [begin, end] : pieces) {
      if (best[end].token == unknown_) {
        append_unknown(word.substr(begin, end - begin), barred, tokens);
      } else {
        tokens.push_back(best[end].token);
      }
    }
  }

 private:
  void append_unknown(std::string_view piece, Barred barred, std::vector<Token>& tokens) const {
    // The piece may be the unknown token's own spelling.
    const std::optional<Token> token = vocabulary_.find(piece, barred);
    if (token || !falls_back_to_bytes_ || !vocabulary_.append_bytes(piece, barred, tokens)) {
      tokens.push_back(token.value_or(*unknown_));
    }
  }

  /// The best way to reach a place in the word, with the last token on it and where that starts.
  struct Path {
    double score = 0;
    std::size_t start = 0;
    Token token = -1;
  };

  std::vector<Path> best_paths(std::string_view word, Barred barred) const {
    std::vector<Path> best(word.size() + 1);
    for (std::size_t start = 0; start < word.size();) {
      const auto improves = [&](std::size_t size, double score) {
        return best[start + size].token < 0 || best[start].score + score > best[start + size].score;
      };
      const std::size_t character = character_at(word, start).size;
      bool is_known = false;
      vocabulary_.trie.for_each_prefix(word.substr(start), [&](std::size_t size, Token token) {
        if (barred.contains(token)) {
          return;
        }
        is_known = is_known || size == character;
        if (improves(size, scores_[token])) {
          best[start + size] = {best[start].score + scores_[token], start, token};
        }
      });
      if (!is_known && improves(character, unknown_score_)) {
        best[start + character] = {best[start].score + unknown_score_, start,
                                   require_unknown(unknown_, word.substr(start, character))};
      }
      start += character;
    }
    return best;
  }

  const Vocabulary& vocabulary_;
  bool falls_back_to_bytes_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  std::optional<Token> unknown_;
};

}  // namespace

Model read_unigram(const Field& field, const Vocabulary& vocabulary) {
  return Unigram(field, vocabulary);
}

}  // namespace stagewise::text
