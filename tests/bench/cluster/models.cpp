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

/// One workspace and its outputs, and the inputs of all the requests that may wait for it.
double activations_of(std::size_t stage, const Report& report, int in_flight) {
  std::int64_t bytes = report.stages[stage].scratch_bytes;
  for (const Report::Edge& edge : report.edges) {
    bytes += !edge.from && report.nodes[*edge.to].stage == stage ? in_flight * edge.value.bytes : 0;
    bytes += !edge.to && report.nodes[*edge.from].stage == stage ? edge.value.bytes : 0;
  }
  for (const Report::Transfer& transfer : report.transfers) {
    bytes += transfer.to == stage ? in_flight * transfer.value.bytes : 0;
    bytes += transfer.from == stage ? transfer.value.bytes : 0;
  }
  return static_cast<double>(bytes) / mebibyte;
}

void measure_memory(const std::filesystem::path& model, int in_flight) {
  constexpr std::size_t stages = 4;
  const Farm farm(stages + 1);
  Options options = farm.options({.stages = stages, .in_flight = in_flight});
  options.workers.pop_back();  // That one stays idle.
  Pipeline pipeline = load(model, options);
  rate_of(pipeline, request_for(pipeline), 4);
  std::vector<double> peaks;
  peaks.reserve(farm.size());
  for (std::size_t worker = 0; worker < farm.size(); ++worker) {
    peaks.push_back(static_cast<double>(test::status_of(farm.process(worker).id(), "VmHWM:")) /
                    1024);
  }
  pipeline.start_profiling();
  pipeline.run(request_for(pipeline));
  const Report report = pipeline.report();
  for (std::size_t worker = 0; worker < stages; ++worker) {
    const std::size_t stage = pipeline.hosts().at(worker + 1).stages.at(0);
    const double weights = static_cast<double>(report.stages[stage].weight_bytes) / mebibyte;
    const double activations = activations_of(stage, report, pipeline.options().in_flight);
    const double extra = peaks[worker] - peaks.back();
    print_row(
        fmt::format("Stage {} of 4, with {} in flight", stage, pipeline.options().in_flight),
        fmt::format(
            "{:.1f} MiB above idle: {:.2f} times its weights ({:.1f}) and activations ({:.1f})",
            extra, extra / (weights + activations), weights, activations));
  }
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
  measure_memory(model, 1);
  measure_memory(model, 0);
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
