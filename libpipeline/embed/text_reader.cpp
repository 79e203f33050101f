#include "libpipeline/embed/text_reader.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/base/mapped_file.hpp"
#include "libpipeline/io/text_file.hpp"
#include "libpipeline/text/tokenizer/unicode.hpp"

namespace stagewise::embed {
namespace {

/// BERT's, for a folder that states no limit.
constexpr std::int64_t usual_max_tokens = 512;

/// Changes a tokenizer.json as transformers does on loading it, and for each call. Returns whether
/// there was anything to change.
bool adjust_tokenizer(nlohmann::json& file, const EncoderFolder& folder) {
  bool has_changed = false;
  const auto set = [&](nlohmann::json& object, const char* key, const nlohmann::json& value) {
    if (object.contains(key) && object[key] != value) {
      object[key] = value;
      has_changed = true;
    }
  };
  nlohmann::json& truncation = file["truncation"];
  if (truncation.contains("direction") && truncation["direction"] == "Left") {
    fail("truncation on the left is not supported");
  }
  set(truncation, "strategy", "LongestFirst");
  nlohmann::json& normalizer = file["normalizer"];
  if (folder.is_uncased) {
    set(normalizer, "lowercase", *folder.is_uncased);
  }
  if (folder.lowers_text) {
    nlohmann::json steps = nlohmann::json::array({{{"type", "Lowercase"}}});
    if (!normalizer.is_null()) {
      steps.push_back(std::move(normalizer));
    }
    set(file, "normalizer", {{"type", "Sequence"}, {"normalizers", std::move(steps)}});
  }
  return has_changed;
}

text::Tokenizer read_tokenizer(const EncoderFolder& folder) {
  const std::filesystem::path path = folder.path / "tokenizer.json";
  return with_context(naming(path), [&] {
    const std::string json = io::read_text(path);
    // The tokenizer goes first, since it checks the file and says best what is wrong with it.
    const text::Tokenizer tokenizer = text::Tokenizer::parse(json);
    nlohmann::json file = nlohmann::json::parse(json);
    return adjust_tokenizer(file, folder) ? text::Tokenizer::parse(file.dump()) : tokenizer;
  });
}

}  // namespace

TextReader::TextReader(const EncoderFolder& folder, std::optional<std::int64_t> graph_length)
    : prompt_(folder.prompt), tokenizer_(read_tokenizer(folder)) {
  const auto fallback = static_cast<std::int64_t>(std::min<std::size_t>(
      tokenizer_.max_length().value_or(usual_max_tokens), checkpoint::Fields::largest_count));
  max_tokens_ = folder.max_tokens.value_or(graph_length.value_or(fallback));
  max_tokens_ = std::min(max_tokens_, graph_length.value_or(max_tokens_));
}

std::int64_t TextReader::prompt_tokens() const {
  const std::vector<text::Token> tokens =
      prompt_.empty() ? std::vector<text::Token>() : tokenizer_.encode(prompt_);
  // The special token that ends the prompt alone comes after the text, when there is one.
  const bool is_closed =
      !tokens.empty() &&
      std::ranges::any_of(tokenizer_.special_tokens(), [&](const std::string& special) {
        return tokenizer_.find(special) == tokens.back();
      });
  return std::ssize(tokens) - (is_closed ? 1 : 0);
}

std::string_view TextReader::enough_of(std::string_view text) const {
  // A cut changes the tokens of the word that it goes through, which in WordPiece are up to 100.
  const auto wanted = static_cast<std::size_t>(max_tokens_) + 128;
  // Some text, such as white space, gives no tokens, so the search has to end somewhere.
  const std::size_t most_bytes = std::max<std::size_t>(1 << 20, 64 * wanted);
  for (std::size_t size = 6 * wanted; size < text.size(); size = std::min(2 * size, most_bytes)) {
    std::string_view start = text.substr(0, size);
    start.remove_suffix(text::unfinished_size(start));
    if (size == most_bytes || tokenizer_.encode_chat(start, {}).size() >= wanted) {
      return start;
    }
  }
  return text;
}

TextReader::Tokens TextReader::read(std::string_view text,
                                    std::optional<std::string_view> pair) const {
  const std::string_view start = enough_of(text);
  const std::string first = prompt_ + std::string(start);
  const auto second = pair ? std::optional(enough_of(*pair)) : std::nullopt;
  Tokens tokens{tokenizer_.encode_input(first, second, std::nullopt),
                start.size() < text.size() || (pair && second->size() < pair->size())};
  if (std::ssize(tokens.tokens) > max_tokens_) {
    tokens = {tokenizer_.encode_input(first, second, max_tokens_), true};
  }
  return tokens;
}

}  // namespace stagewise::embed
