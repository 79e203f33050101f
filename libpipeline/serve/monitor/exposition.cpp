#include "libpipeline/serve/monitor/exposition.hpp"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "graph/base/text.hpp"

namespace stagewise::serve {
namespace {

using prometheus::MetricType;

double entries_in(const char* folder) {
  std::error_code missing;
  return static_cast<double>(
      std::ranges::distance(std::filesystem::directory_iterator(folder, missing)));
}

}  // namespace

// The names are those that Prometheus's own libraries give these.
Exposition::Exposition() {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  add("process_resident_memory_bytes", "Resident memory.", MetricType::Gauge, {}).gauge.value =
      resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
  add("process_cpu_seconds_total", "Processor time.", MetricType::Counter, {}).counter.value =
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  add("process_open_fds", "Open file descriptors.", MetricType::Gauge, {}).gauge.value =
      entries_in("/proc/self/fd");
  add("process_threads", "Threads.", MetricType::Gauge, {}).gauge.value =
      entries_in("/proc/self/task");
  add_gauge("build_info", "The version of Stagewise.", {{"version", STAGEWISE_VERSION}}, 1);
}

prometheus::ClientMetric& Exposition::add(std::string name, std::string_view help, MetricType type,
                                          const Labels& labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) {
    family = families_.insert(family, {std::move(name), std::string(help), type, {}});
  }
  prometheus::ClientMetric& metric = family->metric.emplace_back();
  for (const auto& [label, value] : labels) {
    metric.label.push_back({label, legible(value)});
  }
  return metric;
}

void Exposition::add_histogram(std::string_view name, std::string_view help, const Labels& labels,
                               const Histogram& times) {
  // Every second bucket, so that each bound is twice the last: from 16 µs to 134 s.
  constexpr std::size_t first = 8;
  constexpr std::size_t last = 54;
  auto& histogram = add(own_name(name), help, MetricType::Histogram, labels).histogram;
  for (std::size_t bucket = 0; bucket < times.buckets.size(); ++bucket) {
    histogram.sample_count += times.buckets[bucket];
    if (bucket >= first && bucket <= last && bucket % 2 == 0) {
      histogram.bucket.push_back({histogram.sample_count, Histogram::upper_bound(bucket)});
    }
  }
  histogram.sample_sum = times.sum_seconds;
}

void Exposition::add_stage(std::string_view subject, const Labels& labels,
                           const StageMetrics& stage) {
  const auto named = [&](std::string_view name) { return fmt::format("{}_{}", subject, name); };
  add_counter(named("requests_total"), "Requests that a stage has run.", labels, stage.requests);
  add_counter(named("failures_total"), "Requests that a stage has failed.", labels, stage.failures);
  add_gauge(named("queue_depth"), "Requests that have their inputs and wait for a thread.", labels,
            stage.queue_depth);
  add_histogram(named("waiting_seconds"), "From having all inputs to starting.", labels,
                stage.waiting);
  add_histogram(named("busy_seconds"), "Each run of a request or a batch.", labels, stage.busy);
}

HttpResponse Exposition::response() const {
  return {.body = prometheus::TextSerializer().Serialize(families_),
          .type = "text/plain; version=0.0.4; charset=utf-8"};
}

Exposition::Labels with_label(Exposition::Labels labels, std::string name, std::string value) {
  labels.emplace_back(std::move(name), std::move(value));
  return labels;
}

}  // namespace stagewise::serve
