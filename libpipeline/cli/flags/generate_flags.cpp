// The flags for language models.

#include "libpipeline/cli/flags/flag_groups.hpp"
#include "libpipeline/cli/flags/flag_values.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise::cli {

void add_language_options(CLI::App& app, LanguageOptions& language) {
  app.option_defaults()->group("Language models");
  const auto set_weights = [&language](const std::string& word) {
    language.weights = parsed("--weights", word, [](const std::string& text) {
      return static_cast<Weights>(io::parse_choice(text, weights_names()));
    });
  };
  app.add_option_function<std::string>("--weights", set_weights,
                                       "What to convert safetensors to (as they are stored)")
      ->type_name("f32|bf16|q8|q4");
  app.add_option("--context", language.context, "The most tokens in a sequence (the model's limit)")
      ->check(positive())
      ->type_name("N");
  add_size(app, "--cache-size", language.cache_bytes, "The bound on cached keys and values", false);
  const auto set_type = [&language](const std::string& word) {
    language.cache_type = word == "f32" ? ElementType::Float32 : ElementType::Float16;
  };
  app.add_option_function<std::string>("--cache-type", set_type,
                                       "Their type (f32 for float32 weights, or else f16)")
      ->check(CLI::IsMember({"f32", "f16"}).description(""))
      ->type_name("f32|f16");
  app.option_defaults()->group("Options");
}

void add_sampling_options(CLI::App& app, GenerateOptions& sampling) {
  app.option_defaults()->group("Sampling");
  app.add_option("--max-tokens", sampling.max_tokens, "End after so many (at the context's end)")
      ->check(positive())
      ->type_name("N");
  app.add_option("--temperature", sampling.temperature, "0 takes the likeliest token (0)")
      ->type_name("T");
  app.add_option("--top-k", sampling.top_k, "Draw from the K likeliest tokens")->type_name("K");
  app.add_option("--top-p", sampling.top_p, "Draw from the fewest that reach this probability")
      ->type_name("P");
  app.add_option("--min-p", sampling.min_p, "Draw from those with this share of the best's")
      ->type_name("P");
  app.add_option("--repetition-penalty", sampling.repetition_penalty,
                 "Divide the logits of all tokens so far by this (1)")
      ->type_name("X");
  app.add_option("--presence-penalty", sampling.presence_penalty,
                 "Subtract this from those of generated tokens (0)")
      ->type_name("X");
  app.add_option("--frequency-penalty", sampling.frequency_penalty, "Likewise, for each time (0)")
      ->type_name("X");
  app.add_option("--seed", sampling.seed, "For the random numbers (a random one)")
      ->check(number_that_is("a whole number from 0 on", [](double seed) { return seed >= 0; }))
      ->type_name("N");
  add_repeated(app, "--stop", sampling.stop, "End before this text; may be repeated")
      ->type_name("TEXT");
  app.add_flag("--ignore-eos", sampling.ignore_eos, "Go on past an end of text");
  app.add_option("--logprobs", sampling.logprobs,
                 "Give each token's log-probability, and those of the N likeliest")
      ->needs("--json")
      ->type_name("N");
  app.option_defaults()->group("Options");
}

void add_token_counts(CLI::App& app, TextFlags& flags) {
  app.option_defaults()->group("Language models");
  app.add_option("--prompt-tokens", flags.prompt_tokens, "Of each random prompt (128)")
      ->check(positive())
      ->type_name("N");
  app.add_option("--new-tokens", flags.new_tokens, "To generate after each (128)")
      ->check(positive())
      ->type_name("N");
  app.add_option("--streams", flags.streams, "Sequences at once (1)")
      ->check(number_that_is("from 1 to 65536",
                             [](double count) { return count >= 1 && count <= 65'536; }))
      ->type_name("N");
  app.option_defaults()->group("Options");
}

}  // namespace stagewise::cli
