#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libpipeline/text/tokenizer/token.hpp"

/// Finding the tokens that a text starts with.
namespace stagewise::text {

class Trie {
 public:
  struct Entry {
    std::string_view key;
    Token token = 0;
  };

  /// Of equal keys the last counts. The trie does not refer to the keys afterwards.
  explicit Trie(std::vector<Entry> entries = {});

  std::optional<Token> find(std::string_view key) const;

  /// Calls `visit(size, token)` for each key that is a prefix of the text, the shortest first. An
  /// empty key is never visited.
  void for_each_prefix(std::string_view text, const auto& visit) const {
    std::size_t node = 0;
    for (std::size_t size = 1; size <= text.size(); ++size) {
      node = child(node, text[size - 1]);
      if (node == 0) {
        return;
      }
      if (tokens_[node] >= 0) {
        visit(size, tokens_[node]);
      }
    }
  }

 private:
  /// 0, which is the root, if there is none.
  std::size_t child(std::size_t node, char label) const {
    const std::size_t first = first_children_[node];
    const std::size_t place =
        std::string_view(labels_.data() + first, first_children_[node + 1] - first).find(label);
    return place == std::string_view::npos ? 0 : first + place;
  }

  // Nodes are in breadth-first order, so a node's children end where the next node's begin.
  std::vector<std::size_t> first_children_;
  /// The byte that leads to each node.
  std::string labels_;
  /// -1 where no key ends.
  std::vector<Token> tokens_;
};

}  // namespace stagewise::text
