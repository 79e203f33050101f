// The built-in module "generate". Its function only waits, on the coordinator's machine: the model
// is a pipeline of its own, on the same workers as the one that the module is in.

#include "actors/protocol/run.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/builtin/builtin.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/generate/generator.hpp"
#include "libpipeline/io/scalars.hpp"

namespace stagewise {
namespace {

struct GenerateSettings {
  Prompt prompt_for(std::string_view text) const {
    if (!is_chat) {
      return std::string(text);
    }
    std::vector<ChatMessage> messages{{"user", std::string(text)}};
    if (!system.empty()) {
      messages.insert(messages.begin(), {"system", system});
    }
    return messages;
  }

  std::filesystem::path folder;
  LanguageOptions language;
  int stages = 0;
  bool is_chat = false;
  std::string system;
  GenerateOptions sampling;
};

Tensor answers_to(const Tensor& prompts, const LanguageModel& model,
                  const GenerateSettings& settings) {
  GenerateOptions options = settings.sampling;
  options.priority = running_priority();
  std::vector<TokenStream> streams;
  for (const std::string_view prompt : prompts.values<std::string_view>()) {
    streams.push_back(model.stream(settings.prompt_for(prompt), options));
  }
  std::vector<std::string> texts;
  for (TokenStream& stream : streams) {
    while (stream.next()) {
      if (current_call().is_stopped) {
        fail("the run was stopped");
      }
    }
    texts.push_back(stream.result().text);
  }
  return string_tensor(prompts.shape(), texts);
}

class GenerateDefinition : public Definition {
 public:
  GenerateDefinition(GenerateSettings settings, FunctionOptions options)
      : Definition({{{"prompt", ElementType::String}}, {}, {{"text", ElementType::String}}}),
        settings_(std::move(settings)),
        options_(std::move(options)) {}

  const FunctionOptions* function_options() const override { return &options_; }

  std::shared_ptr<const Definition> with(const FunctionOptions& options) const override {
    return std::make_shared<GenerateDefinition>(settings_, options);
  }

  LoweredModule lower(const Demand& demand) const override {
    const Options outer = demand.options ? *demand.options : Options();
    const LanguageModel model(settings_.folder, settings_.language,
                              {.stages = settings_.stages,
                               .threads = outer.threads,
                               .in_flight_bytes = outer.in_flight_bytes,
                               .backends = demand.preferences.order,
                               .place = demand.preferences.pins,
                               .precision = outer.precision,
                               .low_memory = outer.low_memory,
                               .workers = outer.workers,
                               .keys = outer.keys,
                               .failover = outer.failover,
                               .budget = outer.budget});
    const auto answer = [model, settings = settings_](const Tensors& inputs) {
      return Tensors{{"text", answers_to(inputs.at("prompt"), model, settings)}};
    };
    return define_function(signature(), answer, options_)->lower(demand);
  }

 private:
  GenerateSettings settings_;
  FunctionOptions options_;
};

GenerateOptions read_sampling(SettingsReader& settings) {
  GenerateOptions sampling{.max_tokens = settings.integer("max_tokens", 0),
                           .temperature = settings.number("temperature", 0),
                           .top_k = settings.integer("top_k", 0),
                           .top_p = settings.number("top_p", 1),
                           .min_p = settings.number("min_p", 0),
                           .repetition_penalty = settings.number("repetition_penalty", 1),
                           .presence_penalty = settings.number("presence_penalty", 0),
                           .frequency_penalty = settings.number("frequency_penalty", 0)};
  if (const std::int64_t seed = settings.integer("seed", -1); seed >= 0) {
    sampling.seed = seed;
  }
  if (const std::string stop = settings.text("stop", ""); !stop.empty()) {
    sampling.stop = {stop};
  }
  check(sampling);
  return sampling;
}

}  // namespace

Module builtin::generate(SettingsReader& settings) {
  const std::string cache_size = settings.text("cache_size", "0");
  GenerateSettings own{
      .folder = absolute(settings.path("model")),
      .language = {static_cast<Weights>(io::parse_choice(
                       settings.choice("weights", weights_names()), weights_names())),
                   settings.integer("context", 0),
                   within("setting", "cache_size", [&] { return io::parse_bytes(cache_size); })},
      .stages = static_cast<int>(read_between(settings, "stages", 0, 0, limits::stages)),
      .system = settings.text("system", ""),
      .sampling = read_sampling(settings)};
  own.is_chat = settings.flag("chat") || !own.system.empty();
  // So many requests may wait in it together, and be batched.
  const FunctionOptions options{.concurrency = 64, .runs_on = RunsOn::BlockingThread};
  return ModuleAccess::make(std::make_shared<GenerateDefinition>(std::move(own), options), {});
}

}  // namespace stagewise
