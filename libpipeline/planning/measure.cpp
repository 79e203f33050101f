#include "libpipeline/planning/measure.hpp"

#include <algorithm>
#include <deque>

#include "libpipeline/api/load.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/report/assemble.hpp"

namespace stagewise {
namespace {

/// Where one thread cannot show it.
constexpr double assumed_serial_share = 0.1;

/// Each request runs at least once. The report is taken before the pipeline drains, when the last
/// requests would spread over the idle threads.
Report profile(Pipeline& pipeline, const std::vector<Tensors>& requests, std::size_t in_flight,
               double seconds) {
  pipeline.start_profiling();
  const Clock::time_point start = Clock::now();
  const std::size_t least = std::max<std::size_t>(requests.size(), in_flight / 2);
  std::deque<std::future<Tensors>> pending;
  for (std::size_t ended = 0; ended < least || seconds_in(Clock::now() - start) < seconds;
       ++ended) {
    while (pending.size() < in_flight) {
      pending.push_back(pipeline.submit(requests[(ended + pending.size()) % requests.size()]));
    }
    pending.front().get();
    pending.pop_front();
  }
  Report report = pipeline.report();
  pipeline.drain();
  return report;
}

/// The nodes of a body count for their owner, which follows them.
Measurements::ByTensor times_in(const Report& report) {
  Measurements::ByTensor times;
  double seconds = 0;
  for (const Report::Node& node : report.nodes) {
    seconds += node.seconds;
    if (node.within.empty()) {
      const auto named = std::ranges::find_if(
          node.outputs, [](const Report::Value& output) { return !output.name.empty(); });
      times[named->name] =
          std::exchange(seconds, 0) / static_cast<double>(std::max<std::uint64_t>(node.calls, 1));
    }
  }
  return times;
}

/// A stage that is one node of several operations is not timed by kernels.
void set_lumps_apart(const Report& report, const PlanInfo& plan, Measurements& measured) {
  for (const Report::Node& node : report.nodes) {
    const StageInfo& stage = plan.stages[node.stage];
    if (stage.backend != "cpu" && stage.nodes.size() > 1 &&
        node.original_names.size() >= stage.nodes.size()) {
      measured.lumps.push_back(
          {measured.seconds.size() - 1,
           {stage.nodes.begin(), stage.nodes.end()},
           std::exchange(measured.seconds.back()[node.outputs.at(0).name], 0)});
    }
  }
}

/// One that is only a pin's target stays that.
Preferences led_by(const std::string& name, Preferences preferences, const Backends& backends) {
  std::vector<std::string>& order = preferences.order;
  if (order.empty()) {
    std::ranges::transform(backends, std::back_inserter(order), &Backend::name);
  }
  std::ranges::stable_partition(order, [&](const std::string& other) { return other == name; });
  return preferences;
}

double total_of(const Measurements::ByTensor& times) {
  return sum_of<double>(times, [](const auto& entry) { return entry.second; });
}

void add_sizes(const Report& report, Measurements::ByTensor& bytes) {
  for (const Report::Edge& edge : report.edges) {
    if (!edge.from) {
      bytes[edge.value.name] = static_cast<double>(edge.value.bytes);
    }
  }
  for (const Report::Node& node : report.nodes) {
    for (const Report::Value& output : node.outputs) {
      bytes[output.name] = static_cast<double>(output.bytes);
    }
  }
}

/// By Amdahl's law, from what a lone request takes on all the threads.
double serial_share_of(double on_one, double on_all, int threads) {
  if (threads == 1 || on_one == 0) {
    return assumed_serial_share;
  }
  return std::clamp((threads * on_all / on_one - 1) / (threads - 1), 0.0, 1.0);
}

}  // namespace

Measurements measure(const std::filesystem::path& model, const Cutting& cutting,
                     const Backends& backends, const Options& options,
                     const std::vector<Tensors>& requests, double seconds) {
  Cutting whole = cutting;
  whole.cuts = {.cuts = cutting.cuts.cuts};
  const Options here{
      .threads = options.threads, .precision = options.precision, .low_memory = options.low_memory};
  Measurements measured{.tuning = tuning_of(options)};
  for (const auto& backend : backends) {
    whole.cuts.preferences = led_by(backend->name(), cutting.cuts.preferences, backends);
    Pipeline pipeline = load_model(model, backends, here, whole);
    const std::size_t full = pipeline.options().in_flight;
    profile(pipeline, requests, full, seconds / 8);
    const Report report = profile(pipeline, requests, full, seconds * 3 / 4);
    measured.seconds.push_back(times_in(report));
    const double busy = total_of(measured.seconds.back());
    set_lumps_apart(report, pipeline.plan(), measured);
    add_sizes(report, measured.bytes);
    if (backend == backends.back()) {
      const double lone = total_of(times_in(profile(pipeline, requests, 1, seconds / 8)));
      measured.serial_share = serial_share_of(busy, lone, options.threads);
    }
  }
  return measured;
}

}  // namespace stagewise
