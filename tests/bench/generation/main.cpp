// The parts of the language benchmark that the command line cannot do. Each prints JSON.
//
//   generation_bench bandwidth THREADS              bytes a second that those threads can read
//   generation_bench score MODEL WEIGHTS <CHUNKS    the log-probabilities of a JSON list of prompts
//   generation_bench faults MODEL COUNT             eight streams through seeded faults

#include <iostream>
#include <numeric>
#include <thread>

#include "graph/tensor/memory.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/io/json.hpp"
#include "libpipeline/io/scalars.hpp"
#include "tests/support/faults.hpp"

namespace stagewise::bench {
namespace {

/// One word of each cache line, with the next lines fetched ahead.
std::uint64_t read_lines(std::span<const std::uint64_t> words) {
  constexpr std::size_t ahead = 512;
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at + ahead < words.size(); at += 8) {
    __builtin_prefetch(&words[at + ahead]);
    sum += words[at];
  }
  return sum;
}

double read_bandwidth(std::int64_t threads) {
  constexpr std::size_t count = std::size_t{1} << 27;
  const std::shared_ptr<std::byte> memory = allocate_bytes(count * sizeof(std::uint64_t));
  const std::span words(reinterpret_cast<std::uint64_t*>(memory.get()), count);
  std::iota(words.begin(), words.end(), 0);
  std::atomic<std::uint64_t> total = 0;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < 10; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> readers;
    while (std::ssize(readers) < threads) {
      const auto share = words.subspan(count / threads * readers.size(), count / threads);
      readers.emplace_back([&total, share] { total += read_lines(share); });
    }
    readers.clear();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(words.size_bytes()) / best.count();
}

io::Json score(const std::string& folder, const std::string& weights) {
  const LanguageModel model(folder,
                            {static_cast<Weights>(io::parse_choice(weights, weights_names()))});
  return mapped(io::Json::parse(std::cin), [&](const io::Json& ids) {
    return model
        .generate(ids.get<std::vector<std::int32_t>>(), {.max_tokens = 1, .prompt_logprobs = true})
        .prompt_logprobs;
  });
}

io::Json suffer_faults(const std::string& folder, std::int64_t count) {
  using test::Farm;
  Farm farm(3, Farm::has_own_network() ? Farm::Wiring::Namespaces : Farm::Wiring::Loopback);
  const test::GenerationTrial trial =
      test::generate_through_faults(farm, folder, {}, static_cast<int>(count), 1, {});
  return {{"tokens", trial.tokens},
          {"right", trial.right},
          {"flaw", trial.first_flaw},
          {"rebuilds", trial.rebuilds},
          {"pauses", trial.pauses}};
}

}  // namespace
}  // namespace stagewise::bench

int main(int count, char** arguments) try {
  using namespace stagewise;
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const std::size_t part = io::parse_choice(words.at(0), {"bandwidth", "score", "faults"});
  const io::Json result =
      part == 0   ? io::Json(bench::read_bandwidth(io::parse_integer(words.at(1))))
      : part == 1 ? bench::score(words.at(1), words.at(2))
                  : bench::suffer_faults(words.at(1), io::parse_integer(words.at(2)));
  fmt::print("{}\n", io::to_text(result));
} catch (const std::exception& error) {
  std::fprintf(stderr, "generation_bench: %s\n", error.what());
  return 1;
}
