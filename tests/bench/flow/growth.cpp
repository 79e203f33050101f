// How the cost grows with the stages and with the requests.

#include <algorithm>
#include <cmath>

#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {
namespace {

struct Times {
  double building = HUGE_VAL;
  double running = HUGE_VAL;
};

/// The best of three. All requests are submitted before any result is read.
Times times_of(int length, int count) {
  const Module negation = Module::operators({.inputs = {{"x", ElementType::Float32, Shape{8}}},
                                             .nodes = {{"Neg", {"x"}, {"y"}}},
                                             .outputs = {"y"}});
  const Tensors request{{"x", Tensor(ElementType::Float32, {8})}};
  Times best;
  for (int round = 0; round < 3; ++round) {
    Clock::time_point start = Clock::now();
    Pipeline pipeline = chain(std::vector(length, negation)).build();
    best.building = std::min(best.building, seconds_since(start));
    start = Clock::now();
    std::vector<std::future<Tensors>> results(count);
    std::ranges::generate(results, [&] { return pipeline.submit(request); });
    std::ranges::for_each(results, &std::future<Tensors>::get);
    best.running = std::min(best.running, seconds_since(start));
  }
  return best;
}

}  // namespace

void measure_growth() {
  const Times few_stages = times_of(100, 1000);
  const Times many_stages = times_of(1000, 1000);
  print_row("1,000 stages beside 100", fmt::format("{:.1f} times as long to build, {:.1f} to run",
                                                   many_stages.building / few_stages.building,
                                                   many_stages.running / few_stages.running));
  print_row("200,000 requests beside 20,000",
            fmt::format("{:.1f} times as long",
                        times_of(4, 200'000).running / times_of(4, 20'000).running));
}

}  // namespace stagewise::bench
