// `stagewise bench` for a language model.

#include <algorithm>
#include <random>

#include "graph/tensor/shape.hpp"
#include "libpipeline/cli/results/places.hpp"
#include "libpipeline/cli/terminal/peak_memory.hpp"
#include "libpipeline/cli/terminal/progress.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::cli {
namespace {

/// Tokens a second, over all streams.
struct TokenRates {
  double prompt = 0;
  double decode = 0;
};

/// Each starts with another token, as far as the vocabulary goes, so that none finds a prefix.
class RandomPrompts {
 public:
  explicit RandomPrompts(std::int64_t vocabulary) : ids_(0, static_cast<int>(vocabulary) - 1) {}

  std::vector<std::int32_t> next(std::int64_t length) {
    std::vector<std::int32_t> prompt(length);
    std::ranges::generate(prompt, [this] { return ids_(engine_); });
    prompt[0] = static_cast<std::int32_t>(count_++ % (ids_.max() + 1));
    return prompt;
  }

 private:
  std::mt19937 engine_{1};  // NOLINT(bugprone-random-generator-seed): every run gets the same
  std::uniform_int_distribution<std::int32_t> ids_;
  std::int64_t count_ = 0;
};

/// The prompts' time lasts until each stream has its first token. Decoding is what comes after.
TokenRates measure_tokens(const LanguageModel& model, RandomPrompts& prompts, std::int64_t count,
                          std::int64_t prompt_tokens, std::int64_t new_tokens) {
  std::vector<TokenStream> streams;
  const std::uint64_t before = model.metrics().generated_tokens;
  const Clock::time_point start = Clock::now();
  std::generate_n(std::back_inserter(streams), count, [&] {
    return model.stream(prompts.next(prompt_tokens),
                        {.max_tokens = new_tokens, .ignore_eos = true});
  });
  std::ranges::for_each(streams, &TokenStream::next);
  const double prompt_seconds = seconds_since(start);
  const std::int64_t early =
      std::max(static_cast<std::int64_t>(model.metrics().generated_tokens - before), count);
  std::ranges::for_each(streams, &TokenStream::result);
  return {
      static_cast<double>(count * prompt_tokens) / prompt_seconds,
      static_cast<double>(count * new_tokens - early) / (seconds_since(start) - prompt_seconds)};
}

}  // namespace

int bench_text(const Command& command) {
  const TextFlags& flags = command.text;
  prepare_reports(command, Originals(command, {}, {{}, {}, {}}));
  const Clock::time_point start = Clock::now();
  const LanguageModel model(command.model, flags.language, command.options);
  const double load_ms = 1000 * seconds_since(start);
  if (flags.new_tokens > model.context() - flags.prompt_tokens) {
    fail("{} prompt tokens and {} new ones are more than the context of {}", flags.prompt_tokens,
         flags.new_tokens, model.context());
  }
  RandomPrompts prompts(model.vocabulary());
  // The warm-up meets the same sizes of step, in a part of the time.
  measure_tokens(model, prompts, flags.streams,
                 std::min(flags.prompt_tokens, ceil_divide(256, flags.streams)),
                 std::min<std::int64_t>(flags.new_tokens, 4));
  if (!command.reports.empty() || !command.json) {
    model.start_profiling(command.reports.empty() ? ProfileDetail::Stages : ProfileDetail::Kernels);
  }
  const TokenRates rates =
      measure_tokens(model, prompts, flags.streams, flags.prompt_tokens, flags.new_tokens);
  if (command.json) {
    const io::Json json{{"prompt_tokens_per_second", rates.prompt},
                        {"decode_tokens_per_second", rates.decode},
                        {"load_ms", load_ms},
                        {"peak_rss_mb", peak_rss_mb()},
                        {"streams", flags.streams}};
    fmt::print("{}\n", io::to_text(json, 2));
  } else {
    fmt::print("prompts      {:.1f} tokens/s\ndecoding     {:.1f} tokens/s\n", rates.prompt,
               rates.decode);
    fmt::print("load         {:.0f} ms\npeak memory  {:.0f} MiB\n\n{}", load_ms, peak_rss_mb(),
               model.report().summary());
  }
  if (!command.reports.empty()) {
    save_reports(command, model.report());
  }
  return 0;
}

}  // namespace stagewise::cli
