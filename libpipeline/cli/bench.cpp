// `stagewise bench`

#include <algorithm>
#include <cmath>
#include <deque>
#include <fstream>

#include "graph/error.hpp"
#include "libpipeline/cli/jobs.hpp"
#include "libpipeline/cli/json.hpp"
#include "libpipeline/cli/progress.hpp"

namespace stagewise::cli {
namespace {

/// Requests are held in memory, so that no reading is timed.
constexpr std::size_t most_requests = 256;

/// Those from files have run once, so that one that fails is named.
std::vector<Tensors> make_requests(Pipeline& pipeline, const Command& command) {
  const io::InputReader reader = make_reader(pipeline, command);
  if (command.inputs.empty()) {
    return {random_request(pipeline, command, reader.shared())};
  }
  if (!command.shapes.empty()) {
    fail("--shape is for random inputs, and cannot go with input files");
  }
  std::vector<Job> jobs = list_jobs(command.inputs);
  if (jobs.size() > most_requests) {
    fmt::print(stderr, "using the first {} of {} inputs\n", most_requests, jobs.size());
    jobs.resize(most_requests);
  }
  std::vector<Tensors> requests;
  for (const Job& job : jobs) {
    with_context([&] { return job.label() + ": "; },
                 [&] { pipeline.run(requests.emplace_back(job.read(reader))); });
  }
  return requests;
}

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
      pending.push_back(
          {Clock::now(), pipeline.submit(requests[submitted++ % requests.size()], options)});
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

/// Not from getrusage, whose figure starts at that of the parent process.
double peak_rss_mb() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") {
      status >> kibibytes;
    }
  }
  return kibibytes / 1024;
}

}  // namespace

int bench(const Command& command) {
  const Clock::time_point start = Clock::now();
  Pipeline pipeline = load(command.model, command.options);
  const double load_ms = 1000 * seconds_since(start);
  const std::vector<Tensors> requests = make_requests(pipeline, command);
  const RequestOptions asked{.outputs = command.outputs};
  stream(pipeline, requests, asked, std::min(command.seconds / 4, 1.0));
  const Measurement measured = stream(pipeline, requests, asked, command.seconds);

  const Options& options = pipeline.options();
  if (command.json) {
    print_json(
        {{"throughput", measured.throughput()},
         {"latency_ms", {{"p50", measured.latency_ms(0.5)}, {"p99", measured.latency_ms(0.99)}}},
         {"load_ms", load_ms},
         {"peak_rss_mb", peak_rss_mb()},
         {"requests", measured.latencies.size()},
         {"stages", options.stages},
         {"threads", options.threads},
         {"in_flight", options.in_flight}});
    return 0;
  }
  fmt::print("stages {}, threads {}, in flight {}\n", options.stages, options.threads,
             options.in_flight);
  fmt::print("throughput   {:.1f} requests/s ({} in {:.2f} s)\n", measured.throughput(),
             measured.latencies.size(), measured.seconds);
  fmt::print("latency      p50 {:.3f} ms, p99 {:.3f} ms\n", measured.latency_ms(0.5),
             measured.latency_ms(0.99));
  fmt::print("load         {:.0f} ms\npeak memory  {:.0f} MiB\n", load_ms, peak_rss_mb());
  return 0;
}

}  // namespace stagewise::cli
