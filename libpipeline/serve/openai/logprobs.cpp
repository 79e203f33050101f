#include "libpipeline/serve/openai/logprobs.hpp"

#include <array>

#include "graph/base/text.hpp"

namespace stagewise::serve::openai {
namespace {

using io::Json;

/// A token's text as it is in the middle of a text. Some tokenizers drop a space at the start.
std::string text_of(const text::Tokenizer& tokenizer, text::Token token) {
  const std::string once = tokenizer.decode(std::array{token}, false);
  const std::string twice = tokenizer.decode(std::array{token, token}, false);
  return twice == once + " " + once ? " " + once : once;
}

/// JSON has no -infinity, for which OpenAI gives this.
double finite(float logprob) {
  return std::max<double>(logprob, -9999);
}

Json chat_entry(const text::Tokenizer& tokenizer, text::Token token, float logprob) {
  const std::string text = text_of(tokenizer, token);
  const bool is_part_of_a_character = text.find("\ufffd") != std::string::npos;
  return {{"token", text},
          {"logprob", finite(logprob)},
          {"bytes", is_part_of_a_character
                        ? Json()
                        : Json(std::vector<std::uint8_t>(text.begin(), text.end()))}};
}

}  // namespace

Json chat_logprobs(const text::Tokenizer& tokenizer, std::span<const Token> tokens) {
  Json content = Json::array();
  for (const Token& token : tokens) {
    Json& others =
        content.emplace_back(chat_entry(tokenizer, token.id, token.logprob))["top_logprobs"] =
            Json::array();
    for (const auto& [other, logprob] : token.alternatives) {
      others.push_back(chat_entry(tokenizer, other, logprob));
    }
  }
  return {{"content", content}};
}

Json text_logprobs(const text::Tokenizer& tokenizer, std::span<const Token> tokens,
                   std::size_t& offset) {
  Json lists;
  for (const char* const key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
    lists[key] = Json::array();
  }
  for (const Token& token : tokens) {
    const std::string text = text_of(tokenizer, token.id);
    Json likeliest = Json::object();
    for (const auto& [other, logprob] : token.alternatives) {
      likeliest.emplace(text_of(tokenizer, other), finite(logprob));
    }
    likeliest.emplace(text, finite(token.logprob));
    lists["tokens"].push_back(text);
    lists["token_logprobs"].push_back(finite(token.logprob));
    lists["top_logprobs"].push_back(likeliest);
    lists["text_offset"].push_back(std::exchange(offset, offset + code_points_of(text).size()));
  }
  return lists;
}

}  // namespace stagewise::serve::openai
