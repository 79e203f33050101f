// A real model on workers: its rate, their memory, and the time that a stage takes to move.

#include "tests/bench/cluster/cluster.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::bench {
namespace {

constexpr double mebibyte = 1 << 20;

Tensors request_for(const Pipeline& pipeline) {
  const TensorInfo& input = pipeline.inputs().at(0);
  return {{input.name, test::random_floats(input.shape.value(), 1)}};
}

}  // namespace

void measure_speedup(const std::filesystem::path& model) {
  const Farm one(1);
  const Farm two(2);
  Pipeline whole = load(model, one.options());
  Pipeline halves = load(model, two.options({.stages = 2}));
  if (halves.hosts().at(1).stages.size() != 1 || halves.hosts().at(2).stages.size() != 1) {
    throw Error("the two stages are not on a worker each");
  }
  double alone = 0;
  double together = 0;
  for (int round = 0; round < 5; ++round) {
    alone = std::max(alone, rate_of(whole, request_for(whole), 4));
    together = std::max(together, rate_of(halves, request_for(whole), 4));
  }
  print_row("Cut in two, on two workers",
            fmt::format("{:.1f} requests a second, {:.2f} times one worker's", together,
                        together / alone));
}

void measure_memory(const std::filesystem::path& model) {
  const Farm farm(5);
  Options options = farm.options({.stages = 4});
  options.workers.pop_back();  // That one stays idle.
  Pipeline pipeline = load(model, options);
  rate_of(pipeline, request_for(pipeline), 4);
  std::vector<double> peaks;
  for (std::size_t worker = 0; worker < farm.size(); ++worker) {
    peaks.push_back(static_cast<double>(farm.status(worker, "VmHWM:")) / 1024);
  }
  pipeline.start_profiling();
  pipeline.run(request_for(pipeline));
  const Report report = pipeline.report();
  for (std::size_t worker = 0; worker < 4; ++worker) {
    const std::size_t index = pipeline.hosts().at(worker + 1).stages.at(0);
    const Report::Stage& stage = report.stages[index];
    // Of one request: its workspace, and what it is sent and sends.
    std::int64_t values = stage.scratch_bytes;
    for (const Report::Edge& edge : report.edges) {
      const bool is_from = edge.from && report.nodes[*edge.from].stage == index;
      const bool is_to = edge.to && report.nodes[*edge.to].stage == index;
      values += is_from != is_to && (!edge.from || !edge.to) ? edge.value.bytes : 0;
    }
    for (const Report::Transfer& transfer : report.transfers) {
      values += transfer.from == index || transfer.to == index ? transfer.value.bytes : 0;
    }
    const double weights = static_cast<double>(stage.weight_bytes) / mebibyte;
    const double activations = static_cast<double>(values) / mebibyte;
    const double extra = peaks[worker] - peaks.back();
    print_row(
        fmt::format("Cut in four, stage {}'s worker", index),
        fmt::format("{:.1f} MiB above an idle one's {:.1f}, {:.2f} times its {:.1f} of weights "
                    "and {:.1f} of activations",
                    extra, peaks.back(), extra / (weights + activations), weights, activations));
  }
}

void measure_moving(const std::filesystem::path& model) {
  Farm farm(2);
  Pipeline pipeline = load(model, farm.options({.stages = 2}));
  pipeline.run(request_for(pipeline));
  const std::int64_t before = pipeline.hosts().at(1).weight_bytes_sent;
  const Clock::time_point start = Clock::now();
  farm.kill(1);
  pipeline.run(request_for(pipeline));
  const double seconds = seconds_since(start);
  const auto moved = static_cast<double>(pipeline.hosts().at(1).weight_bytes_sent - before);
  print_row(
      "Cut in two, from a kill to the next result",
      fmt::format("{:.2f} s, with {:.0f} MiB to send and compile", seconds, moved / mebibyte));
}

}  // namespace stagewise::bench
