#pragma once

#include <prometheus/metric_family.h>

#include <stagewise/metrics.hpp>

#include "libpipeline/serve/transport/exchange.hpp"

namespace stagewise::serve {

/// The samples of one scrape, for Prometheus. Each name gets the prefix "stagewise_".
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string, std::string>>;

  /// It starts with the process's own memory, threads, descriptors and processor time.
  Exposition();

  void add_counter(std::string_view name, std::string_view help, const Labels& labels, auto value) {
    add(own_name(name), help, prometheus::MetricType::Counter, labels).counter.value =
        static_cast<double>(value);
  }
  void add_gauge(std::string_view name, std::string_view help, const Labels& labels, auto value) {
    add(own_name(name), help, prometheus::MetricType::Gauge, labels).gauge.value =
        static_cast<double>(value);
  }
  void add_histogram(std::string_view name, std::string_view help, const Labels& labels,
                     const Histogram& times);
  /// All that a stage counts, under names that begin with `subject`.
  void add_stage(std::string_view subject, const Labels& labels, const StageMetrics& stage);

  HttpResponse response() const;

 private:
  static std::string own_name(std::string_view name) { return fmt::format("stagewise_{}", name); }
  prometheus::ClientMetric& add(std::string name, std::string_view help,
                                prometheus::MetricType type, const Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
};

/// With one more label.
Exposition::Labels with_label(Exposition::Labels labels, std::string name, std::string value);

}  // namespace stagewise::serve
