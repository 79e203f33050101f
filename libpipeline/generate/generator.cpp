#include "libpipeline/generate/generator.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "graph/base/limits.hpp"
#include "graph/base/overloaded.hpp"
#include "graph/base/text.hpp"

namespace stagewise {
namespace {

LanguageOptions checked(const LanguageOptions& language) {
  if (language.context < 0 || language.cache_bytes < 0) {
    fail("the context and the cache's size must not be negative");
  }
  const ElementType type = language.cache_type;
  if (type != ElementType::Undefined && type != ElementType::Float32 &&
      type != ElementType::Float16) {
    fail("the cache's type is {}, but must be float32 or float16", name_of(type));
  }
  return language;
}

LanguageOptions with_context_of(LanguageOptions language, const generate::ModelFolder& files) {
  language.context = files.context;
  return language;
}

void require_between(std::string_view name, double value, double least, double most) {
  if (std::isnan(value) || value < least || value > most) {
    fail("{} is {}, but must be from {} to {}", name, value, least, most);
  }
}

/// Below 2^53, so that it comes through JSON whole.
std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>(0, (std::uint64_t{1} << 53) - 1)(device);
}

}  // namespace

void check(const GenerateOptions& options) {
  if (options.max_tokens < 0 || options.top_k < 0) {
    fail("max_tokens and top_k must not be negative");
  }
  require_between("temperature", options.temperature, 0, 100);
  require_between("top_p", options.top_p, 0, 1);
  require_between("min_p", options.min_p, 0, 1);
  require_between("repetition_penalty", options.repetition_penalty, 0.01, 100);
  require_between("presence_penalty", options.presence_penalty, -100, 100);
  require_between("frequency_penalty", options.frequency_penalty, -100, 100);
  require_between("logprobs", options.logprobs.value_or(0), 0, most_alternatives);
  if (std::ssize(options.stop) > limits::stop_strings) {
    fail("there are {} stop strings, but the limit is {}", options.stop.size(),
         limits::stop_strings);
  }
  for (const std::string& stop : options.stop) {
    if (stop.empty() || std::ssize(stop) > limits::stop_string_bytes) {
      fail("a stop string has {} bytes, but must have from 1 to {}", stop.size(),
           limits::stop_string_bytes);
    }
    within("stop string", stop, [&] { code_points_of(stop); });
  }
}

Generator::Generator(const std::filesystem::path& folder, const LanguageOptions& language,
                     const Options& options)
    : files(folder, checked(language)),
      steps(files.decoder, with_context_of(language, files), options),
      engine(new generate::Engine(steps)) {}

std::vector<text::Token> Generator::encode_chat(const nlohmann::ordered_json& messages,
                                                const nlohmann::ordered_json& variables) const {
  if (!files.chat_template) {
    fail("the model has no chat template, so it takes only plain text");
  }
  const text::RenderedChat chat = files.chat_template->render(messages, variables);
  return files.tokenizer->encode_chat(chat.text, mapped(chat.literal, [](const auto& range) {
                                        return text::Range{range.first, range.second};
                                      }));
}

void Generator::check_prompt_size(std::int64_t bytes) const {
  if (bytes > limits::prompt_bytes_a_token * files.context) {
    fail("the prompt has {} bytes, far more than the context of {} tokens holds", bytes,
         files.context);
  }
}

std::vector<text::Token> Generator::encode(const Prompt& prompt) const {
  const auto of_chat = [this](const std::vector<ChatMessage>& messages) {
    auto list = nlohmann::ordered_json::array();
    for (const ChatMessage& message : messages) {
      list.push_back({{"role", message.role}, {"content", message.content}});
    }
    return encode_chat(list, {{"add_generation_prompt", true}});
  };
  return std::visit(
      Overloaded{[this](const std::string& text) { return files.tokenizer->encode(text); }, of_chat,
                 [](const std::vector<text::Token>& ids) { return ids; }},
      prompt);
}

std::int64_t Generator::longest_for(std::int64_t prompt, std::int64_t max_tokens) const {
  if (prompt == 0) {
    fail("the prompt has no tokens");
  }
  if (prompt >= files.context) {
    fail("the prompt has {} tokens, but the context is {} and must also hold a new one", prompt,
         files.context);
  }
  // The last token is never cached.
  const std::int64_t room = steps.pages() * page_tokens + 1;
  const std::int64_t left = files.context - prompt;
  const std::int64_t wanted = std::clamp<std::int64_t>(max_tokens, 1, left);
  if (prompt + wanted > room) {
    fail("the prompt's {} tokens and {} more do not fit in the cache, which holds {}", prompt,
         wanted, room - 1);
  }
  return max_tokens > 0 ? prompt + wanted : std::min(files.context, room);
}

std::shared_ptr<Outbox> Generator::start(const Prompt& prompt,
                                         const GenerateOptions& options) const {
  check(options);
  const auto bytes = std::visit(
      Overloaded{[](const std::vector<ChatMessage>& messages) {
                   return sum_of<std::int64_t>(messages,
                                               [](const auto& one) { return one.content.size(); });
                 },
                 [](const std::string& text) -> std::int64_t { return std::ssize(text); },
                 [](const auto&) -> std::int64_t { return 0; }},
      prompt);
  check_prompt_size(bytes);
  generate::Sequence sequence{.tokens = encode(prompt), .priority = options.priority};
  for (const text::Token token : sequence.tokens) {
    if (token < 0 || token >= steps.vocabulary()) {
      fail("the prompt has token {}, but the model's vocabulary has {}", token, steps.vocabulary());
    }
  }
  sequence.prompt_length = std::ssize(sequence.tokens);
  sequence.wanted = options.prompt_logprobs ? 1 : sequence.prompt_length;
  sequence.draw = {.temperature = options.temperature,
                   .top_k = options.top_k,
                   .top_p = options.top_p,
                   .min_p = options.min_p,
                   .repetition_penalty = options.repetition_penalty,
                   .presence_penalty = options.presence_penalty,
                   .frequency_penalty = options.frequency_penalty,
                   .seed = options.seed ? *options.seed : random_seed(),
                   .alternatives = options.logprobs.value_or(-1)};
  const std::int64_t longest = longest_for(sequence.prompt_length, options.max_tokens);
  generate::Job job{text::StreamDecoder(*files.tokenizer, sequence.tokens),
                    generate::StopStrings(options.stop),
                    options.ignore_eos ? std::vector<text::Token>() : files.end_tokens, longest};
  return engine->start(std::move(sequence), std::move(job));
}

}  // namespace stagewise
