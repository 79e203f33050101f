#include <random>
#include <thread>

#include "graph/base/error.hpp"
#include "tests/support/faults.hpp"

namespace stagewise::test {
namespace {

constexpr std::size_t stream_count = 8;

TokenStream start_story(const LanguageModel& model, std::size_t number) {
  return model.stream(fmt::format("Story {}. {}Once upon a time", number, std::string(number, '*')),
                      {.max_tokens = static_cast<std::int64_t>(60 + 7 * number),
                       .temperature = 0.9,
                       .seed = number,
                       .ignore_eos = true,
                       .logprobs = 0});
}

/// A thread for each stream, which asks for the same story again and again.
class Readers {
 public:
  Readers(const LanguageModel& model, const std::vector<Generation>& calm, GenerationTrial& trial)
      : trial_(trial) {
    for (std::size_t number = 0; number < stream_count; ++number) {
      threads_.emplace_back([=, this](const std::stop_token& stop) {
        try {
          while (!stop.stop_requested()) {
            read(start_story(model, number), calm[number], counts_.at(number));
          }
        } catch (const Error& error) {
          const std::lock_guard lock(mutex_);
          trial_.first_flaw = error.what();
          has_failed_ = true;
        }
      });
    }
  }

  /// Waits until each stream has had more tokens than can have been on their way. Gives the longest
  /// pause since the last call.
  double wait_for_flow() {
    const auto before = mapped(counts_, [](const auto& count) { return count.load(); });
    wait_until("all streams flow again", [&] {
      return has_failed_ || std::ranges::equal(counts_, before, [](const auto& now, auto earlier) {
               return now > earlier + 8;
             });
    });
    const std::lock_guard lock(mutex_);
    return std::exchange(pause_, {}).count();
  }

 private:
  void read(TokenStream stream, const Generation& calm, std::atomic<std::uint64_t>& count) {
    auto last = std::chrono::steady_clock::now();
    std::size_t place = 0;
    for (; const std::optional<Token> token = stream.next(); ++place, ++count) {
      const auto now = std::chrono::steady_clock::now();
      const std::lock_guard lock(mutex_);
      pause_ = std::max<std::chrono::duration<double>>(pause_, now - std::exchange(last, now));
      ++trial_.tokens;
      // Equal log-probabilities show that no bit of the logits has changed.
      trial_.right += place < calm.tokens.size() && token->id == calm.tokens[place].id &&
                      token->logprob == calm.tokens[place].logprob;
    }
    if (place != calm.tokens.size() || stream.result().text != calm.text) {
      fail("a stream's text differs from the calm one's");
    }
  }

  GenerationTrial& trial_;
  std::mutex mutex_;
  std::chrono::duration<double> pause_{};
  std::array<std::atomic<std::uint64_t>, stream_count> counts_{};
  std::atomic<bool> has_failed_ = false;
  std::vector<std::jthread> threads_;
};

std::vector<Generation> calm_stories(const LanguageModel& model) {
  std::vector<Generation> stories;
  while (stories.size() < stream_count) {
    stories.push_back(start_story(model, stories.size()).result());
  }
  return stories;
}

}  // namespace

GenerationTrial generate_through_faults(Farm& farm, const std::filesystem::path& model,
                                        const LanguageOptions& language, int faults, unsigned seed,
                                        const Failover& failover) {
  const std::vector<Generation> calm = calm_stories(LanguageModel(model, language));
  const LanguageModel spread(model, language, farm.options({.failover = failover}));
  const std::vector<WorkerFault> kinds = faults_of(farm);
  GenerationTrial trial;
  std::mt19937 random(seed);
  std::optional<Readers> readers(std::in_place, spread, calm, trial);
  for (int number = 0; number < faults; ++number) {
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 200));
    readers->wait_for_flow();
    const WorkerFault& fault = choose_fault(kinds, number, faults, random);
    const std::vector<HostInfo> hosts = spread.hosts();
    std::size_t worker = random() % farm.size();
    for (std::size_t tried = 1; tried < farm.size() && hosts[worker + 1].stages.empty(); ++tried) {
      worker = (worker + 1) % farm.size();
    }
    fault.strike(worker);
    trial.pauses[fault.name] = std::max(trial.pauses[fault.name], readers->wait_for_flow());
    fault.heal(worker);
    wait_until("the worker is back", [&] { return spread.hosts()[worker + 1].is_up; });
  }
  readers.reset();
  trial.rebuilds = spread.metrics().rebuilds;
  return trial;
}

}  // namespace stagewise::test
