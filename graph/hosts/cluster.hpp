#pragma once

#include <limits>
#include <vector>

/// What a row of measured units costs on a set of machines.
namespace stagewise {

inline constexpr double unlimited = std::numeric_limits<double>::infinity();

/// What each stage adds to a request: a trip through its actor and its pool.
inline constexpr double hop_seconds = 15e-6;

struct Host {
  bool operator==(const Host&) const = default;

  int threads = 1;
  /// For each backend, how many times as fast one of its threads is as one that was measured; 0 if
  /// it lacks that backend.
  std::vector<double> speeds;
  double memory = unlimited;
  /// Of its link to all others: bytes a second in each direction, and the seconds of one way.
  double bandwidth = unlimited;
  double delay = 0;
};

struct MeasuredUnit {
  /// On one thread, for each backend; `unlimited` if that one declines it.
  std::vector<double> seconds;
  double weight_bytes = 0;
  /// Of the values that are alive while it runs.
  double live_bytes = 0;
  /// What would cross a cut just after it. After the last come the results.
  double bytes_after = 0;
  bool must_cut_after = false;
};

struct MeasuredRow {
  /// What would cross a cut just before that unit.
  double bytes_before(std::size_t unit) const {
    return unit == 0 ? input_bytes : units[unit - 1].bytes_after;
  }

  std::vector<MeasuredUnit> units;
  double input_bytes = 0;
  /// How much of a lone request does not get faster with more threads.
  double serial_share = 0;
};

/// The units from `first` up to `end`, with a replica on each of the hosts.
struct HostedStage {
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t backend = 0;
  std::vector<std::size_t> hosts;
};

/// The hosts of one stage. Each takes a share of the requests in proportion to its speed.
class Replicas {
 public:
  void add(const Host& host, std::size_t backend, double serial_share);

  /// Seconds between requests, for a run of that many seconds or a transfer of that many bytes.
  double period_of_work(double seconds) const {
    return (seconds + hop_seconds) * period_per_second_;
  }
  double period_of_transfer(double bytes) const { return bytes * period_per_byte_; }

  /// What they add to a lone request, on the slowest of the hosts.
  double latency_of_work(double seconds) const {
    return (seconds + hop_seconds) * latency_per_second_;
  }
  double latency_of_transfer(double bytes) const { return bytes * latency_per_byte_ + delay_; }

 private:
  double speed_ = 0;
  /// The most of any host, whose link is then the first to fill.
  double speed_per_bandwidth_ = 0;
  double period_per_second_ = 0;
  double period_per_byte_ = 0;
  double latency_per_second_ = 0;
  double latency_per_byte_ = 0;
  double delay_ = 0;
};

struct StageCost {
  /// Transfers overlap with work, so the slower of the two sets the pace.
  double period() const { return std::max(work_period, transfer_period); }

  double work_period = 0;
  double transfer_period = 0;
  double latency = 0;
  /// On the host that needs most.
  double memory = 0;
  /// Whether every host has the backend and the memory, and the backend takes every unit.
  bool is_possible = true;
};

/// A host holds the weights, and the values of one request for each thread.
inline double memory_on(const Host& host, double weight_bytes, double live_bytes) {
  return weight_bytes + host.threads * live_bytes;
}

StageCost cost_of(const MeasuredRow& row, const std::vector<Host>& hosts, const HostedStage& stage);

}  // namespace stagewise
