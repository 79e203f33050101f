#include "libpipeline/text/tokenizer/tokenizer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/bytes.hpp"
#include "libpipeline/io/json_document.hpp"
#include "libpipeline/text/tokenizer/added_tokens.hpp"
#include "libpipeline/text/tokenizer/decoder.hpp"
#include "libpipeline/text/tokenizer/post_processor.hpp"
#include "libpipeline/text/tokenizer/pre_tokenizer.hpp"
#include "libpipeline/text/tokenizer/stream_decoder.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::text {
namespace {

TracedText traced(std::string_view text, std::span<const Range> literal) {
  if (const std::size_t place = valid_size(text); place < text.size()) {
    fail("the text is not UTF-8: it has the byte {:#04x} at offset {}",
         static_cast<unsigned char>(text[place]), place);
  }
  TracedText result;
  result.append(text, Origin());
  std::fill_n(result.origins.begin(), character_at(text, 0).size, Origin{.is_first = true});
  for (const auto [begin, end] : literal) {
    if (begin > end || end > text.size()) {
      fail("the range from {} to {} is not within the text's {} bytes", begin, end, text.size());
    }
    for (std::size_t place = begin; place < end; ++place) {
      result.origins[place].is_literal = true;
    }
  }
  return result;
}

Word word_of(const TracedText& text) {
  const auto rest = std::ranges::find(text.origins, false, &Origin::is_first);
  return {text.bytes, static_cast<std::size_t>(rest - text.origins.begin())};
}

std::vector<bool> special_flags(const Vocabulary& vocabulary, const AddedTokens& added) {
  std::vector<bool> flags(vocabulary.spellings.size());
  for (const auto& [id, token] : added.by_id()) {
    flags.resize(std::max<std::size_t>(flags.size(), id + 1));
    flags[id] = token.is_special;
  }
  return flags;
}

Padding read_padding(const Field& field, const Vocabulary& vocabulary, const AddedTokens& added) {
  if (!field) {
    const auto id_or = [&](std::string_view token, Token fallback) {
      return added.find(token).value_or(vocabulary.find(token).value_or(fallback));
    };
    return {id_or("[PAD]", id_or("<pad>", 0))};
  }
  return {field["pad_id"].id(), field["pad_type_id"].id(),
          field["direction"].choice({"Left", "Right"}) == 0};
}

}  // namespace

struct Tokenizer::Parts : NonCopyable {
  explicit Parts(const Field& file)
      : vocabulary(file["model"]["vocab"]),
        model(read_model(file["model"], vocabulary)),
        normalizer(read_normalizer(file["normalizer"])),
        pre_tokenizer(read_pre_tokenizer(file["pre_tokenizer"])),
        added(file["added_tokens"], vocabulary, normalizer),
        is_special(special_flags(vocabulary, added)),
        post_processor(file, is_special.size()),
        decoder(read_decoder(file["decoder"])),
        padding(read_padding(file["padding"], vocabulary, added)) {
    if (file["truncation"]) {
      max_length = file["truncation"]["max_length"].count();
    }
  }

  std::vector<Token> tokens_of(std::string_view input, std::span<const Range> literal = {}) const {
    const TracedText text = traced(input, literal);
    std::vector<Token> tokens;
    for (const auto& [range, token] : added.split(text, false)) {
      if (token) {
        tokens.push_back(*token);
        continue;
      }
      TracedText part;
      part.append(text, range);
      // The vocabulary may spell a special token too, and normalizing may produce that spelling.
      const Barred barred(text.has_literal(range) ? &is_special : nullptr);
      append_tokens(normalizer(part), barred, tokens);
    }
    return tokens;
  }

  void append_tokens(const TracedText& normalized, Barred barred,
                     std::vector<Token>& tokens) const {
    const Word whole = word_of(normalized);
    for (const auto& [range, token] : added.split(normalized, true)) {
      if (token) {
        tokens.push_back(*token);
      } else {
        pre_tokenizer(whole.part(range), [&](Word word) { model(word.text, barred, tokens); });
      }
    }
  }

  std::vector<std::string> spellings_of(std::span<const Token> tokens, bool skips_special) const {
    std::vector<std::string> spellings;
    for (const Token token : tokens) {
      if (token < 0 || token >= std::ssize(is_special) || (skips_special && is_special[token])) {
        continue;
      }
      if (const auto found = added.by_id().find(token); found != added.by_id().end()) {
        spellings.push_back(found->second.spelling);
      } else if (token < std::ssize(vocabulary.spellings) && vocabulary.spellings[token]) {
        spellings.push_back(*vocabulary.spellings[token]);
      }
    }
    return spellings;
  }

  Vocabulary vocabulary;
  Model model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  AddedTokens added;
  /// For every id, the added ones too.
  std::vector<bool> is_special;
  PostProcessor post_processor;
  /// Only copies of it are called.
  Decoder decoder;
  Padding padding;
  std::optional<std::size_t> max_length;
};

Tokenizer Tokenizer::read(const std::filesystem::path& file) {
  return with_context(naming(file), [&] { return parse(io::as_text(MappedFile(file).bytes())); });
}

Tokenizer Tokenizer::parse(std::string_view json) {
  const nlohmann::json document = io::parse_json(json, "JSON, as a tokenizer.json is");
  if (!document.contains("model")) {
    fail(R"(it has no "model", so it is not a tokenizer.json)");
  }
  return Tokenizer(std::make_shared<const Parts>(Field(document)));
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  return encode_input(text, std::nullopt, std::nullopt).tokens;
}

std::vector<Token> Tokenizer::encode_chat(std::string_view text,
                                          std::span<const Range> literal) const {
  return parts_->tokens_of(text, literal);
}

Encoding Tokenizer::encode_input(std::string_view text, std::optional<std::string_view> pair,
                                 std::optional<std::size_t> max_length) const {
  Sequences sequences;
  sequences.push_back(parts_->tokens_of(text));
  if (pair) {
    sequences.push_back(parts_->tokens_of(*pair));
  }
  return parts_->post_processor.apply(std::move(sequences), max_length);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool skips_special) const {
  return Decoder(parts_->decoder)(parts_->spellings_of(tokens, skips_special), true);
}

std::optional<Token> Tokenizer::find(std::string_view token) const {
  const std::optional<Token> added = parts_->added.find(token);
  return added ? added : parts_->vocabulary.find(token);
}

std::vector<std::string> Tokenizer::special_tokens() const {
  std::vector<std::string> contents;
  for (const auto& [id, token] : parts_->added.by_id()) {
    if (token.is_special) {
      contents.push_back(token.content);
    }
  }
  return contents;
}

std::size_t Tokenizer::size() const {
  return parts_->is_special.size();
}

std::optional<std::size_t> Tokenizer::max_length() const {
  return parts_->max_length;
}

Padding Tokenizer::padding() const {
  return parts_->padding;
}

StreamDecoder::StreamDecoder(Tokenizer tokenizer, std::span<const Token> prompt)
    : tokenizer_(std::move(tokenizer)), decoder_(tokenizer_.parts_->decoder) {
  decoder_(tokenizer_.parts_->spellings_of(prompt, true), false);
}

std::string StreamDecoder::push(Token token) {
  return decoder_(tokenizer_.parts_->spellings_of({&token, 1}, true), false);
}

std::string StreamDecoder::finish() {
  return decoder_({}, true);
}

}  // namespace stagewise::text
