// Many workers on few cores, with stages that only wait; and faults.

#include <algorithm>
#include <ctime>

#include "tests/bench/cluster/cluster.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::bench {
namespace {

Builder replicated(std::size_t workers, const std::string& name, const Settings& settings = {}) {
  FunctionOptions options;
  for (std::size_t worker = 0; worker < workers; ++worker) {
    options.workers.push_back(std::to_string(worker));
  }
  return chain({test::test_module(name, settings).with(options)});
}

Farm farm_for_faults() {
  return Farm(3, Farm::has_own_network() ? Farm::Wiring::Namespaces : Farm::Wiring::Loopback);
}

void check(const test::FaultTrial& trial, const Farm& farm) {
  if (trial.right != trial.submitted || !trial.first_flaw.empty()) {
    throw Error(fmt::format("{} of {} results are right; {}\n{}", trial.right, trial.submitted,
                            trial.first_flaw, farm.events()));
  }
}

}  // namespace

void measure_coordinator(const std::filesystem::path& small_model) {
  const Farm farm(2);
  Pipeline pipeline = load(small_model, farm.options());
  const Tensors request{{pipeline.inputs()[0].name, test::random_floats({1, 1, 28, 28}, 1)}};
  double least = std::numeric_limits<double>::max();
  double most = 0;
  for (int round = 0; round < 5; ++round) {
    const std::uint64_t earlier = pipeline.stage_loads()[0].requests;
    const std::clock_t before = std::clock();
    most = std::max(most, rate_of(pipeline, request, 1));
    const double used = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    least =
        std::min(least, used / static_cast<double>(pipeline.stage_loads()[0].requests - earlier));
  }
  print_row("Pictures of 28 x 28 on two workers",
            fmt::format("{:.1f} thousand a second; the coordinator computes {:.1f} µs for each",
                        most / 1000, 1e6 * least));
}

void measure_scaling() {
  constexpr std::size_t many = 16;
  const Tensors request{{"x", test::random_floats({1000}, 1)}};
  const Farm one(1);
  const Farm all(many);
  const auto rate = [&](const Builder& builder, const Farm& farm) {
    Pipeline pipeline = builder.build(farm.options());
    return rate_of(pipeline, request, 4);
  };
  const double alone = rate(relay(1, "sleep", {{"ms", "80"}}), one);
  const double cut = rate(relay(many, "sleep", {{"ms", "5"}}), all);
  const double copies = rate(replicated(many, "sleep", {{"ms", "80"}}), all);
  print_row("Simulation: 80 ms of work on 16 workers",
            fmt::format("{:.0f}% of linear in 16 stages, {:.0f}% as replicas",
                        100 * cut / alone / many, 100 * copies / alone / many));

  Pipeline pipeline = replicated(many, "pass").build(all.options({.in_flight = 128}));
  const std::clock_t before = std::clock();
  const double most = rate_of(pipeline, request, 4);
  const double used = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  print_row("Simulation: no work on 16 workers",
            fmt::format(
                "{:.1f} thousand requests a second; the coordinator computes {:.0f} µs for each",
                most / 1000, 1e6 * used / static_cast<double>(pipeline.stage_loads()[0].requests)));
}

void measure_faults() {
  Farm farm = farm_for_faults();
  test::FaultTrial trial = test::stream_through_faults(farm, 100, 1, {});
  print_row("100 faults",
            fmt::format("{} of {} results right and in their turn", trial.right, trial.submitted));
  for (auto& [kind, seconds] : trial.recoveries) {
    std::ranges::sort(seconds);
    print_row(fmt::format("Results again after: {}", kind),
              fmt::format("{:.2f} s, at worst {:.2f} s of {}", seconds[seconds.size() / 2],
                          seconds.back(), seconds.size()));
  }
  check(trial, farm);
}

void try_faults(unsigned seed) {
  Farm farm = farm_for_faults();
  const test::FaultTrial trial = test::stream_through_faults(farm, 4, seed, {});
  check(trial, farm);
  std::string faults;
  for (const auto& [kind, seconds] : trial.recoveries) {
    faults += fmt::format("; {} {:.2f} s", kind, seconds.front());
  }
  fmt::print("seed {}: {} results right{}\n", seed, trial.right, faults);
}

}  // namespace stagewise::bench
