#pragma once

#include "libpipeline/serve/openai/routes.hpp"

namespace stagewise::serve::openai {

/// What a request for a chat's or a text's completion asks for, once it has been checked.
struct CompletionPlan {
  bool is_chat = false;
  /// Each gives `choices_a_prompt` choices.
  std::vector<std::vector<std::int32_t>> prompts;
  std::int64_t choices_a_prompt = 1;
  /// What each prompt's choices begin with; empty unless the request has `echo`.
  std::vector<std::string> echoes;
  GenerateOptions options;
  bool is_streamed = false;
  bool streams_usage = false;
};

/// Generates the choices, and sends them as they grow or when all have ended. `job` holds a place
/// for each. Throws if one cannot start.
void start_completion(Request request, std::unique_ptr<Job> job, CompletionPlan plan);

}  // namespace stagewise::serve::openai
