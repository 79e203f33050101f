// `stagewise bench`

#include <algorithm>
#include <cmath>
#include <deque>

#include "libpipeline/cli/results/places.hpp"
#include "libpipeline/cli/terminal/peak_memory.hpp"
#include "libpipeline/cli/terminal/progress.hpp"
#include "libpipeline/io/json.hpp"

namespace stagewise::cli {
namespace {

struct Measurement {
  /// Sorted, in seconds.
  std::vector<double> latencies;
  double seconds = 0;

  double throughput() const { return static_cast<double>(latencies.size()) / seconds; }
  double latency_ms(double quantile) const {
    const double rank = std::ceil(quantile * static_cast<double>(latencies.size()));
    return 1000 * latencies[static_cast<std::size_t>(rank) - 1];
  }
};

/// Keeps the pipeline full for that long, and then lets it drain.
Measurement stream(Pipeline& pipeline, const std::vector<Tensors>& requests,
                   const RequestOptions& options, double seconds) {
  struct Pending {
    Clock::time_point submitted;
    std::future<Tensors> result;
  };
  std::deque<Pending> pending;
  Measurement measured;
  Progress progress;
  const Clock::time_point start = Clock::now();
  std::size_t submitted = 0;
  const auto fill = [&] {
    while (std::ssize(pending) < pipeline.options().in_flight &&
           (submitted == 0 || seconds_since(start) < seconds)) {
      const Tensors& request = requests[submitted++ % requests.size()];
      // With one in flight, a program would call `run`.
      const auto run = [&] { return pipeline.run(request, options); };
      pending.push_back({Clock::now(), pipeline.options().in_flight == 1
                                           ? std::async(std::launch::deferred, run)
                                           : pipeline.submit(request, options)});
    }
  };
  for (fill(); !pending.empty(); fill()) {
    pending.front().result.get();
    measured.latencies.push_back(seconds_since(pending.front().submitted));
    pending.pop_front();
    progress.update(measured.latencies.size(), seconds_since(start) / seconds);
  }
  measured.seconds = seconds_since(start);
  std::ranges::sort(measured.latencies);
  return measured;
}

struct StartUp {
  double load_ms;
  /// Loading and the first request, without reading that.
  double first_result_ms;
};

void print_json(const Measurement& measured, const Options& options, StartUp start) {
  const io::Json json{
      {"throughput", measured.throughput()},
      {"latency_ms", {{"p50", measured.latency_ms(0.5)}, {"p99", measured.latency_ms(0.99)}}},
      {"load_ms", start.load_ms},
      {"first_result_ms", start.first_result_ms},
      {"peak_rss_mb", peak_rss_mb()},
      {"requests", measured.latencies.size()},
      {"stages", options.stages},
      {"threads", options.threads},
      {"in_flight", options.in_flight}};
  fmt::print("{}\n", io::to_text(json, 2));
}

void print_text(const Measurement& measured, const Pipeline& pipeline, StartUp start) {
  const Options& options = pipeline.options();
  fmt::print("stages {}, threads {}, in flight {}\n", options.stages, options.threads,
             options.in_flight);
  fmt::print("throughput   {:.1f} requests/s ({} in {:.2f} s)\n", measured.throughput(),
             measured.latencies.size(), measured.seconds);
  fmt::print("latency      p50 {:.3f} ms, p99 {:.3f} ms\n", measured.latency_ms(0.5),
             measured.latency_ms(0.99));
  fmt::print("load         {:.0f} ms, first result after {:.0f} ms\npeak memory  {:.0f} MiB\n",
             start.load_ms, start.first_result_ms, peak_rss_mb());
  fmt::print("\n{}", pipeline.report().summary());
}

}  // namespace

int bench(const Command& command) {
  const Clock::time_point start = Clock::now();
  Pipeline pipeline = load(command.model, command.options);
  const double load_ms = 1000 * seconds_since(start);
  const std::vector<Job> jobs = list_jobs(command.inputs);
  const io::InputReader reader = make_reader(pipeline, command);
  prepare_reports(command, Originals(command, jobs, reader));
  const std::vector<Tensors> requests = sample_requests(pipeline, command, jobs, reader);
  const auto measure = [&](double seconds) {
    if (!command.reports.empty() || !command.json) {
      pipeline.start_profiling(command.reports.empty() ? ProfileDetail::Stages
                                                       : ProfileDetail::Kernels);
    }
    return stream(pipeline, requests, {.outputs = command.outputs}, seconds);
  };
  const Clock::time_point first = Clock::now();
  pipeline.run(requests[0], {.outputs = command.outputs});
  const StartUp start_up{load_ms, load_ms + 1000 * seconds_since(first)};
  measure(std::min(command.seconds / 4, 1.0));
  const Measurement measured = measure(command.seconds);
  command.json ? print_json(measured, pipeline.options(), start_up)
               : print_text(measured, pipeline, start_up);
  if (!command.reports.empty()) {
    save_reports(command, pipeline.report());
  }
  return 0;
}

}  // namespace stagewise::cli
