// What profiling costs. The host's speed drifts within seconds, so the sides take turns by request.

#include <algorithm>

#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {

void measure_profiling(const std::filesystem::path& file) {
  Pipeline pipeline = load(file, {.threads = 1});
  const TensorInfo& input = pipeline.inputs().at(0);
  const Tensors request{{input.name, Tensor(input.type, input.shape.value())}};
  const auto seconds_with = [&](bool is_profiled) {
    is_profiled ? pipeline.start_profiling() : pipeline.stop_profiling();
    const Clock::time_point start = Clock::now();
    pipeline.run(request);
    return seconds_since(start);
  };
  std::vector<double> costs;
  for (const Clock::time_point start = Clock::now(); seconds_since(start) < 20;) {
    const double before = seconds_with(false);
    const double profiled = seconds_with(true) + seconds_with(true);
    costs.push_back(100 * (profiled / (before + seconds_with(false)) - 1));
  }
  std::ranges::sort(costs);
  print_row(fmt::format("Profiling {}", file.parent_path().filename().string()),
            fmt::format("{:+.1f}% time; the middle half of {} rounds gave {:+.1f}% to {:+.1f}%",
                        costs[costs.size() / 2], costs.size(), costs[costs.size() / 4],
                        costs[costs.size() * 3 / 4]));
}

}  // namespace stagewise::bench
