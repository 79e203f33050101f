#pragma once

#include "graph/ops/operator.hpp"

/// NextToken, which ends a step of text generation, so that token ids leave the last stage and not
/// a vocabulary of logits.
///
/// The inputs are the logits [1, rows, vocabulary], a `Draw` for each row, and a list of tokens
/// that the draws refer to. The outputs are [1, rows, 1 + most_alternatives] tokens and their
/// log-probabilities: the chosen one, and then the likeliest.
namespace stagewise {

inline constexpr std::string_view next_token_type = "stagewise.NextToken";

inline constexpr std::int64_t most_alternatives = 20;
/// Stands for the token of a row whose logits are no numbers.
inline constexpr std::int64_t no_token = -1;

/// All that the choice of one token depends on, beside its logits. It travels as int64 words.
struct Draw {
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// These two alone give the random number.
  std::uint64_t seed = 0;
  std::int64_t position = 0;
  /// Places in the list of tokens: of the prompt, of those generated, and past the last.
  std::int64_t prompt = 0;
  std::int64_t generated = 0;
  std::int64_t end = 0;
  /// How many of the likeliest tokens to give; below 0 for no log-probabilities at all.
  std::int64_t alternatives = -1;
  /// A token that is known already, and only to be scored.
  std::int64_t known = no_token;
};
inline constexpr std::int64_t draw_words = sizeof(Draw) / sizeof(std::int64_t);

}  // namespace stagewise
