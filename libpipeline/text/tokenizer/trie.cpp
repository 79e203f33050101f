#include "libpipeline/text/tokenizer/trie.hpp"

#include <algorithm>
#include <queue>

namespace stagewise::text {

Trie::Trie(std::vector<Entry> entries) : labels_(1, '\0') {
  std::ranges::stable_sort(entries, {}, &Entry::key);
  // Each node stands for the entries that share their first `depth` bytes.
  struct Node {
    std::size_t begin;
    std::size_t end;
    std::size_t depth;
  };
  std::queue<Node> pending;
  for (pending.push({0, entries.size(), 0}); !pending.empty(); pending.pop()) {
    auto [next, end, depth] = pending.front();
    first_children_.push_back(labels_.size());
    tokens_.push_back(-1);
    while (next < end && entries[next].key.size() == depth) {
      tokens_.back() = entries[next++].token;
    }
    while (next < end) {
      const std::size_t begin = next;
      labels_ += entries[begin].key[depth];
      while (next < end && entries[next].key[depth] == labels_.back()) {
        ++next;
      }
      pending.push({begin, next, depth + 1});
    }
  }
  first_children_.push_back(labels_.size());
}

std::optional<Token> Trie::find(std::string_view key) const {
  std::optional<Token> found;
  for_each_prefix(key, [&](std::size_t size, Token token) {
    if (size == key.size()) {
      found = token;
    }
  });
  return found;
}

}  // namespace stagewise::text
