#include "libpipeline/text/tokenizer/added_tokens.hpp"

#include "libpipeline/text/tokenizer/pattern.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

bool is_part_of_word(Character character) {
  static const Pattern word = Pattern::regex(R"([\w\x{200c}\x{200d}])");
  return word.replace(utf8_of_character(character.code), "").empty();
}

bool stands_alone(std::string_view text, Range range) {
  return (range.begin == 0 || !is_part_of_word(character_before(text, range.begin))) &&
         (range.end == text.size() || !is_part_of_word(character_at(text, range.end)));
}

AddedToken read_added_token(const Field& field, const Normalizer& normalizer) {
  AddedToken token{.content = field["content"].text(),
                   .is_special = field["special"].flag(false),
                   .is_single_word = field["single_word"].flag(false),
                   .strips_left = field["lstrip"].flag(false),
                   .strips_right = field["rstrip"].flag(false)};
  token.is_normalized = field["normalized"].flag(!token.is_special);
  TracedText content;
  content.append(token.content, Origin());
  token.spelling = token.is_normalized ? normalizer(content).bytes : token.content;
  return token;
}

}  // namespace

AddedTokens::AddedTokens(const Field& list, const Vocabulary& vocabulary,
                         const Normalizer& normalizer) {
  // `tokenizers` counts the ids out anew, whatever the list says, and models are trained with it.
  auto next = static_cast<Token>(vocabulary.count);
  for (std::size_t index = 0; list && index < list.size(); ++index) {
    AddedToken token = read_added_token(list.item(index), normalizer);
    if (token.content.empty()) {
      continue;
    }
    const Token id = find(token.content).value_or(vocabulary.find(token.content).value_or(next));
    next = std::max(next, id + 1);
    ids_[token.content] = id;
    tokens_.insert_or_assign(id, std::move(token));
  }
  std::vector<Trie::Entry> raw;
  std::vector<Trie::Entry> normalized;
  for (const auto& [id, token] : tokens_) {
    (token.is_normalized ? normalized : raw).push_back({token.spelling, id});
  }
  raw_ = Trie(std::move(raw));
  normalized_ = Trie(std::move(normalized));
}

std::optional<Token> AddedTokens::find(std::string_view content) const {
  const auto found = ids_.find(content);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<AddedTokens::Segment> AddedTokens::longest_at(const TracedText& text,
                                                            std::size_t place,
                                                            bool is_normalized) const {
  const Trie& trie = is_normalized ? normalized_ : raw_;
  std::optional<Segment> longest;
  trie.for_each_prefix(std::string_view(text.bytes).substr(place), [&](std::size_t size, Token id) {
    const Range range{place, place + size};
    if (!tokens_.at(id).is_special || !text.has_literal(range)) {
      longest = {range, id};
    }
  });
  return longest;
}

std::vector<AddedTokens::Segment> AddedTokens::split(const TracedText& text,
                                                     bool is_normalized) const {
  const std::string_view bytes = text.bytes;
  std::vector<Segment> segments;
  std::size_t done = 0;
  // Remembered, so that many tokens within one run of white space do not each walk over it.
  std::size_t end_of_space = 0;
  for (std::size_t place = 0; place < bytes.size();) {
    const std::optional<Segment> match = longest_at(text, place, is_normalized);
    place = match ? match->range.end : place + 1;
    if (!match) {
      continue;
    }
    const AddedToken& token = tokens_.at(*match->token);
    Range range = match->range;
    if (token.is_single_word && !stands_alone(bytes, range)) {
      continue;
    }
    if (token.strips_left) {
      range.begin =
          done + size_without_white_space(bytes.substr(done, std::max(range.begin, done) - done));
    }
    if (token.strips_right) {
      range.end = end_of_space = skip_white_space(bytes, std::max(range.end, end_of_space));
    }
    if (done < range.begin) {
      segments.push_back({{done, range.begin}});
    }
    if (range.begin < range.end) {
      segments.push_back({range, match->token});
    }
    done = range.end;
  }
  if (done < bytes.size()) {
    segments.push_back({{done, bytes.size()}});
  }
  return segments;
}

}  // namespace stagewise::text
