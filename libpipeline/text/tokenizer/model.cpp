#include "libpipeline/text/tokenizer/model.hpp"

#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/text/tokenizer/limits.hpp"

namespace stagewise::text {

Vocabulary::Vocabulary(const Field& field) {
  std::vector<Trie::Entry> entries;
  const auto add = [&](const std::string& spelling, Token token) {
    spellings.resize(std::max<std::size_t>(spellings.size(), token + 1));
    if (spellings[token]) {
      field.refuse(fmt::format("{} and {} both have the id {}", quote(*spellings[token]),
                               quote(spelling), token));
    }
    spellings[token] = spelling;
    entries.push_back({spelling, token});
  };
  if (field.is_list()) {
    if (field.size() > limits::vocabulary) {
      field.refuse(fmt::format("it has more than {} entries", limits::vocabulary));
    }
    for (std::size_t index = 0; index < field.size(); ++index) {
      add(field.item(index).item(0).text(), static_cast<Token>(index));
    }
  } else {
    field.for_each_member([&](const std::string& key, const Field& id) { add(key, id.id()); });
  }
  count = entries.size();
  trie = Trie(std::move(entries));
}

std::optional<Token> Vocabulary::find(std::string_view spelling, Barred barred) const {
  const std::optional<Token> token = trie.find(spelling);
  return token && barred.contains(*token) ? std::nullopt : token;
}

bool Vocabulary::append_bytes(std::string_view bytes, Barred barred,
                              std::vector<Token>& tokens) const {
  const std::size_t before = tokens.size();
  for (const char byte : bytes) {
    const auto token = find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)), barred);
    if (!token) {
      tokens.resize(before);
      return false;
    }
    tokens.push_back(*token);
  }
  return true;
}

Model read_model(const Field& field, const Vocabulary& vocabulary) {
  // Older files, such as GPT-2's and T5's, do not name the type.
  std::string_view guess = field["max_input_chars_per_word"] ? "WordPiece" : "WordLevel";
  if (field["merges"] || field["vocab"].is_list()) {
    guess = field["merges"] ? "BPE" : "Unigram";
  }
  const std::string type = field["type"].text(guess);
  if (type == "BPE") {
    return read_bpe(field, vocabulary);
  }
  if (type == "Unigram") {
    return read_unigram(field, vocabulary);
  }
  if (type == "WordPiece") {
    return read_word_piece(field, vocabulary);
  }
  field.refuse(fmt::format("the type {} is not supported", quote(type)));
}

Token require_unknown(std::optional<Token> unknown, std::string_view text) {
  if (!unknown) {
    fail("the vocabulary cannot spell \"{}\", and lacks a token for unknown text",
         abridged(text, 40));
  }
  return *unknown;
}

}  // namespace stagewise::text
