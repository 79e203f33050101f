#pragma once

#include <stagewise/generation.hpp>

#include "libpipeline/io/json.hpp"
#include "libpipeline/text/tokenizer/tokenizer.hpp"

/// Tokens' log-probabilities, in the two forms that OpenAI has for them.
namespace stagewise::serve::openai {

io::Json chat_logprobs(const text::Tokenizer& tokenizer, std::span<const Token> tokens);

/// `offset` is the number of characters before the first token, and is moved past the last.
io::Json text_logprobs(const text::Tokenizer& tokenizer, std::span<const Token> tokens,
                       std::size_t& offset);

}  // namespace stagewise::serve::openai
