// cluster_bench MODEL [PART...]: the model must take one input of a fixed shape.
// cluster_bench --seed N: one short trial of faults.
// Under tests/own-network.sh, the faults include partitions.

#include <algorithm>

#include "tests/bench/cluster/cluster.hpp"

namespace stagewise::bench {

double rate_of(Pipeline& pipeline, const Tensors& request, double seconds) {
  // From one result to another, so that neither filling nor draining counts.
  std::vector<Clock::time_point> ends;
  const Clock::time_point start = Clock::now();
  while (seconds_since(start) < seconds) {
    pipeline.submit(request, [&](const Result& result) {
      if (result.error) {
        throw Error(*result.error);
      }
      ends.push_back(Clock::now());
    });
  }
  pipeline.drain();
  const std::size_t margin = pipeline.options().in_flight;
  const std::size_t last = ends.size() - 1 - margin;
  return static_cast<double>(last - margin) /
         std::chrono::duration<double>(ends.at(last) - ends.at(margin)).count();
}

Builder relay(std::size_t workers, const std::string& name, const Settings& settings) {
  std::vector<Module> modules;
  modules.reserve(workers);
  for (std::size_t worker = 0; worker < workers; ++worker) {
    modules.push_back(
        test::test_module(name, settings).with({.workers = {std::to_string(worker)}}));
  }
  return chain(modules);
}

}  // namespace stagewise::bench

int main(int count, char** arguments) try {
  using namespace stagewise::bench;
  if (count < 2) {
    throw stagewise::Error("usage: cluster_bench MODEL [PART...], or cluster_bench --seed N");
  }
  if (count == 3 && arguments[1] == std::string_view("--seed")) {
    try_faults(static_cast<unsigned>(std::stoul(arguments[2])));
    return 0;
  }
  const std::filesystem::path model = arguments[1];
  const std::vector<std::string> wanted(arguments + 2, arguments + count);
  const std::vector<std::pair<std::string, std::function<void()>>> parts{
      {"speedup", [&] { measure_speedup(model); }},
      {"memory", [&] { measure_memory(model); }},
      {"moving", [&] { measure_moving(model); }},
      {"transfers", measure_transfers},
      {"coordinator", [] { measure_coordinator(STAGEWISE_SMALL_MODEL); }},
      {"scaling", measure_scaling},
      {"faults", measure_faults}};
  print_row("Measure", "Result");
  print_row("---", "---");
  for (const auto& [name, measure] : parts) {
    if (wanted.empty() || std::ranges::count(wanted, name) > 0) {
      measure();
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "cluster_bench: %s\n", error.what());
  return 1;
}
