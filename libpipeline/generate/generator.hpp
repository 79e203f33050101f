#pragma once

#include "libpipeline/generate/engine.hpp"
#include "libpipeline/generate/model_folder.hpp"

namespace stagewise {

/// What is behind a `LanguageModel`. Any thread may use it.
class detail::Generator {
 public:
  Generator(const std::filesystem::path& folder, const LanguageOptions& language,
            const Options& options);

  std::vector<text::Token> encode(const Prompt& prompt) const;
  /// For a conversation in the form that `ChatTemplate::render` takes.
  std::vector<text::Token> encode_chat(const nlohmann::ordered_json& messages,
                                       const nlohmann::ordered_json& variables) const;
  /// Throws for a prompt of so many bytes that encoding it would be a waste.
  void check_prompt_size(std::int64_t bytes) const;
  /// Checks the request on the caller's thread, and hands it to the engine.
  std::shared_ptr<Outbox> start(const Prompt& prompt, const GenerateOptions& options) const;

  const generate::ModelFolder files;
  generate::StepPipeline steps;
  ActorOwner<generate::Engine> engine;

 private:
  /// The most tokens that the sequence may reach. Throws if its prompt or `max_tokens` cannot fit.
  std::int64_t longest_for(std::int64_t prompt, std::int64_t max_tokens) const;
};
using detail::Generator;

/// Throws for options that are out of range.
void check(const GenerateOptions& options);

}  // namespace stagewise
