// Byte-pair encoding. A word starts as one token for each character. Then the neighbours whose
// merge comes first in the file are joined, again and again.

#include <queue>
#include <unordered_map>
#include <utility>

#include "graph/base/error.hpp"
#include "libpipeline/text/tokenizer/model.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

/// A merge is written "left right", or as a list of the two.
std::pair<std::string_view, std::string_view> halves_of(const Field& merge) {
  if (merge.is_list() && merge.size() == 2) {
    return {merge.item(0).text(), merge.item(1).text()};
  }
  const std::string_view line = merge.is_text() ? merge.text() : std::string_view();
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) {
    merge.refuse("a merge must be two tokens");
  }
  return {line.substr(0, space), line.substr(space + 1)};
}

class Bpe {
 public:
  Bpe(const Field& field, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(field["continuing_subword_prefix"].text("")),
        suffix_(field["end_of_word_suffix"].text("")),
        names_unknown_(field["unk_token"]),
        unknown_(vocabulary.find(field["unk_token"].text(""))),
        fuses_unknown_(field["fuse_unk"].flag(false)),
        falls_back_to_bytes_(field["byte_fallback"].flag(false)),
        ignores_merges_(field["ignore_merges"].flag(false)) {
    if (field["dropout"] && field["dropout"].number() != 0) {
      field["dropout"].refuse("dropout, which is for training, is not supported");
    }
    const Field merges = field["merges"];
    merges_.reserve(merges.size());
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      add_merge(merges.item(rank), static_cast<std::uint32_t>(rank));
    }
  }

  void operator()(std::string_view word, Barred barred, std::vector<Token>& tokens) const {
    if (const auto whole = ignores_merges_ ? vocabulary_.find(word, barred) : std::nullopt) {
      tokens.push_back(*whole);
      return;
    }
    std::vector<Token> symbols = characters_of(word, barred);
    merge_all(symbols, barred);
    std::erase(symbols, no_token);
    tokens.insert(tokens.end(), symbols.begin(), symbols.end());
  }

 private:
  static constexpr Token no_token = -1;

  struct Merge {
    std::uint32_t rank;
    Token result;
  };

  static std::uint64_t key_of(Token left, Token right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }

  void add_merge(const Field& merge, std::uint32_t rank) {
    const auto id_of = [&](std::string_view spelling) {
      const std::optional<Token> token = vocabulary_.find(spelling);
      if (!token) {
        merge.refuse(quote(spelling) + " is not in the vocabulary");
      }
      return *token;
    };
    const auto [left, right] = halves_of(merge);
    const std::uint64_t key = key_of(id_of(left), id_of(right));
    const std::string_view tail = right.substr(std::min(prefix_.size(), right.size()));
    merges_[key] = {rank, id_of(std::string(left).append(tail))};
  }

  /// A model that names no unknown token drops the characters that it lacks, as in `tokenizers`.
  std::vector<Token> characters_of(std::string_view word, Barred barred) const {
    std::vector<Token> symbols;
    symbols.reserve(word.size());
    // An unknown token waits for the next known character, so that others can fuse with it.
    Token waiting = no_token;
    const auto flush = [&] {
      if (waiting != no_token) {
        symbols.push_back(std::exchange(waiting, no_token));
      }
    };
    for (std::size_t place = 0; place < word.size();) {
      const std::size_t size = character_at(word, place).size;
      std::string spelling = place > 0 ? prefix_ : std::string();
      spelling += word.substr(place, size);
      place += size;
      if (place == word.size()) {
        spelling += suffix_;
      }
      if (const std::optional<Token> token = vocabulary_.find(spelling, barred)) {
        flush();
        symbols.push_back(*token);
      } else if (!(falls_back_to_bytes_ && vocabulary_.append_bytes(spelling, barred, symbols)) &&
                 names_unknown_) {
        if (!fuses_unknown_) {
          flush();
        }
        waiting = require_unknown(unknown_, spelling);
      }
    }
    flush();
    return symbols;
  }

  /// The symbols form a linked list, and the possible merges a heap, so a word takes n log n.
  void merge_all(std::vector<Token>& symbols, Barred barred) const {
    struct Links {
      std::int32_t previous;
      std::int32_t next;
    };
    const auto count = static_cast<std::int32_t>(symbols.size());
    std::vector<Links> links(count);
    const auto merge_at = [&](std::int32_t place) -> const Merge* {
      if (place < 0 || links[place].next == count || symbols[place] == no_token) {
        return nullptr;
      }
      const auto found = merges_.find(key_of(symbols[place], symbols[links[place].next]));
      return found == merges_.end() || barred.contains(found->second.result) ? nullptr
                                                                             : &found->second;
    };

    using Candidate = std::pair<std::uint32_t, std::int32_t>;  // A rank and a place.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto offer = [&](std::int32_t place) {
      if (const Merge* const merge = merge_at(place)) {
        candidates.emplace(merge->rank, place);
      }
    };
    for (std::int32_t place = 0; place < count; ++place) {
      links[place] = {place - 1, place + 1};
      offer(place);
    }
    while (!candidates.empty()) {
      const auto [rank, place] = candidates.top();
      candidates.pop();
      const Merge* const merge = merge_at(place);
      if (merge == nullptr || merge->rank != rank) {
        continue;  // One of the two has been merged since.
      }
      const std::int32_t right = links[place].next;
      symbols[place] = merge->result;
      symbols[right] = no_token;
      links[place].next = links[right].next;
      if (links[place].next < count) {
        links[links[place].next].previous = place;
      }
      offer(links[place].previous);
      offer(place);
    }
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::string suffix_;
  bool names_unknown_;
  std::optional<Token> unknown_;
  bool fuses_unknown_;
  bool falls_back_to_bytes_;
  bool ignores_merges_;
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace

Model read_bpe(const Field& field, const Vocabulary& vocabulary) {
  return Bpe(field, vocabulary);
}

}  // namespace stagewise::text
