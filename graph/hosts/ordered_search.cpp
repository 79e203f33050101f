#include "graph/hosts/ordered_search.hpp"

#include <algorithm>
#include <deque>

#include "graph/base/mapped.hpp"

namespace stagewise {
namespace {

std::vector<std::uint32_t> starts_within_memory(const MeasuredRow& row, const Host& host) {
  std::vector<std::uint32_t> starts{0};
  std::deque<std::uint32_t> peaks;  // Those in the window that have more alive than all after them.
  double weight_bytes = 0;
  for (std::uint32_t last = 0, start = 0; last < row.units.size(); ++last) {
    weight_bytes += row.units[last].weight_bytes;
    while (!peaks.empty() && row.units[peaks.back()].live_bytes <= row.units[last].live_bytes) {
      peaks.pop_back();
    }
    peaks.push_back(last);
    while (start <= last &&
           memory_on(host, weight_bytes, row.units[peaks.front()].live_bytes) > host.memory) {
      weight_bytes -= row.units[start].weight_bytes;
      if (peaks.front() == start++) {
        peaks.pop_front();
      }
    }
    starts.push_back(start);
  }
  return starts;
}

/// A plan counts by its slowest stage.
struct Period {
  /// What a stage that starts there inherits. Of two starts, the later is better if this is no
  /// more.
  static double key(const Replicas& hosts, double before, double bytes, double /*seconds_before*/) {
    return std::max(before, hosts.period_of_transfer(bytes));
  }
  static double with_work(const Replicas& hosts, double key, double from, double to) {
    return std::max(key, hosts.period_of_work(to - from));
  }
  static double with_output(const Replicas& hosts, double so_far, double bytes) {
    return std::max(so_far, hosts.period_of_transfer(bytes));
  }

  double bound = unlimited;
  double seconds_per_host = 0;
};

/// A plan counts by the sum of its stages' latencies.
struct Latency {
  static double key(const Replicas& hosts, double before, double bytes, double seconds_before) {
    return before + hosts.latency_of_transfer(bytes) - hosts.latency_of_work(seconds_before);
  }
  static double with_work(const Replicas& hosts, double key, double /*from*/, double to) {
    return key + hosts.latency_of_work(to) + hosts.latency_of_work(0);
  }
  static double with_output(const Replicas& hosts, double so_far, double bytes) {
    return so_far + hosts.latency_of_transfer(bytes);
  }

  double bound;
  double seconds_per_host;
};

/// The best way to some end, and its last stage.
struct Cell {
  double value = unlimited;
  std::uint32_t start = 0;
  std::uint32_t first_host : 12 = 0;
  std::uint32_t end_host : 12 = 0;
  std::uint32_t backend : 8 = 0;
};

/// By end; empty if none can be reached.
using Line = std::vector<Cell>;

/// From the first cell that is reached to the last.
std::span<const Cell> reached_part(std::span<const Cell> line) {
  const auto is_reached = [](const Cell& cell) { return cell.value < unlimited; };
  const auto end = std::find_if(line.rbegin(), line.rend(), is_reached).base();
  return {std::find_if(line.begin(), end, is_reached), end};
}

}  // namespace

template <typename Measure>
class OrderedSearch::Table {
 public:
  Table(const OrderedSearch& search, std::span<const std::size_t> order, Measure measure)
      : search_(search),
        row_(search.row_),
        order_(order),
        measure_(measure),
        lines_(search.stages_ + 1, std::vector<Line>(order.size() + 1)) {
    line(0, 0)[0].value = 0;
    const std::size_t stages = search.stages_;
    for (std::size_t layer = 0; layer <= stages; ++layer) {
      // Each stage that is still to come needs a host.
      const std::size_t last_host = order.size() - (stages - layer);
      for (std::size_t host = layer; host <= last_host; ++host) {
        pass_over(layer, host);
        if ((stages == 0 || layer < stages) && !lines_[layer][host].empty()) {
          extend(layer, host, stages == 0 ? last_host : last_host + 1);
        }
      }
    }
  }

  double best() const {
    const Line& last = lines_.back().back();
    return last.empty() ? unlimited : last.back().value;
  }

  std::vector<HostedStage> stages() const {
    std::vector<HostedStage> all;
    std::size_t layer = search_.stages_;
    std::size_t host = order_.size();
    for (std::size_t end = best() < unlimited ? row_.units.size() : 0; end > 0;) {
      const Cell& cell = lines_[layer][host][end];
      HostedStage& stage = all.emplace_back(HostedStage{cell.start, end, cell.backend});
      stage.hosts.assign(order_.begin() + cell.first_host, order_.begin() + cell.end_host);
      std::ranges::sort(stage.hosts);
      end = cell.start;
      host = cell.first_host;
      layer -= layer > 0 ? 1 : 0;
    }
    return {all.rbegin(), all.rend()};
  }

 private:
  struct Candidate {
    std::uint32_t start;
    double key;
  };

  Line& line(std::size_t layer, std::size_t hosts) {
    lines_[layer][hosts].resize(row_.units.size() + 1);
    return lines_[layer][hosts];
  }

  /// What fewer hosts can do, more can too.
  void pass_over(std::size_t layer, std::size_t hosts) {
    if (hosts > 0 && !lines_[layer][hosts - 1].empty()) {
      const auto better = [](const Cell& one, const Cell& other) {
        return one.value <= other.value ? one : other;
      };
      Line& more = line(layer, hosts);
      std::ranges::transform(lines_[layer][hosts - 1], more, more.begin(), better);
    }
  }

  /// Tries each stage whose hosts start at `first_host`.
  void extend(std::size_t layer, std::size_t first_host, std::size_t most_hosts) {
    const std::size_t next_layer = search_.stages_ == 0 ? 0 : layer + 1;
    const std::span<const Cell> whole = lines_[layer][first_host];
    const auto before =
        reached_part(whole.subspan(search_.least_done(order_.subspan(first_host), measure_.bound)));
    const std::uint32_t first = before.data() - whole.data();
    for (std::size_t backend = 0; backend < search_.backend_starts_.size(); ++backend) {
      Replicas replicas;
      Starts starts = search_.backend_starts_[backend];
      Cell stage;
      stage.first_host = first_host;
      stage.backend = backend;
      for (std::size_t place = first_host; place < most_hosts; ++place) {
        const Host& host = search_.hosts_[order_[place]];
        if (host.speeds[backend] == 0) {
          break;
        }
        replicas.add(host, backend, row_.serial_share);
        std::ranges::transform(search_.host_starts_[order_[place]], starts, starts.begin(),
                               [](auto one, auto other) { return std::max(one, other); });
        stage.end_host = place + 1;
        sweep(before, first, replicas, starts, stage, line(next_layer, place + 1));
      }
    }
  }

  /// The candidates are in order, with rising keys. One that a later one matches never wins again,
  /// since the work after both grows alike. `before` starts at the end `first`.
  void sweep(std::span<const Cell> before, std::uint32_t first, const Replicas& hosts,
             const Starts& starts, Cell stage, Line& after) {
    const std::vector<double>& seconds = search_.seconds_before_[stage.backend];
    const double extra = measure_.seconds_per_host * (stage.end_host - stage.first_host);
    candidates_.clear();
    std::size_t front = 0;
    for (std::uint32_t end = first + 1; end < after.size(); ++end) {
      const std::uint32_t start = end - 1;
      const bool has_passed = start - first >= before.size();
      if (has_passed && front == candidates_.size()) {
        return;
      }
      if (!has_passed && before[start - first].value < unlimited && may_cut(hosts, start)) {
        push(front, {start, Measure::key(hosts, before[start - first].value,
                                         row_.bytes_before(start), seconds[start])});
      }
      const auto value_of = [&](const Candidate& one) {
        return Measure::with_work(hosts, one.key, seconds[one.start], seconds[end]);
      };
      const auto is_beaten = [&](std::size_t place) {
        const Candidate& one = candidates_[place];
        return one.start < starts[end] ||
               hosts.period_of_work(seconds[end] - seconds[one.start]) > measure_.bound ||
               (place + 1 < candidates_.size() &&
                value_of(candidates_[place + 1]) <= value_of(one));
      };
      while (front < candidates_.size() && is_beaten(front)) {
        ++front;
      }
      if (front < candidates_.size() && may_cut(hosts, end)) {
        stage.start = candidates_[front].start;
        stage.value =
            Measure::with_output(hosts, value_of(candidates_[front]), row_.bytes_before(end)) +
            extra;
        after[end] = stage.value < after[end].value ? stage : after[end];
      }
    }
  }

  bool may_cut(const Replicas& hosts, std::size_t before_unit) const {
    return hosts.period_of_transfer(row_.bytes_before(before_unit)) <= measure_.bound;
  }

  void push(std::size_t front, const Candidate& candidate) {
    while (candidates_.size() > front && candidates_.back().key >= candidate.key) {
      candidates_.pop_back();
    }
    candidates_.push_back(candidate);
  }

  const OrderedSearch& search_;
  const MeasuredRow& row_;
  std::span<const std::size_t> order_;
  Measure measure_;
  /// By the number of stages, where that is given, and then by the number of hosts.
  std::vector<std::vector<Line>> lines_;
  std::vector<Candidate> candidates_;
};

OrderedSearch::OrderedSearch(const MeasuredRow& row, const std::vector<Host>& hosts,
                             std::size_t stages)
    : row_(row), hosts_(hosts), stages_(stages) {
  for (std::size_t backend = 0; backend < row.units[0].seconds.size(); ++backend) {
    std::vector<double>& before = seconds_before_.emplace_back(1);
    Starts& starts = backend_starts_.emplace_back(1);
    std::uint32_t start = 0;
    for (const MeasuredUnit& unit : row.units) {
      const auto end = static_cast<std::uint32_t>(starts.size());
      const bool is_declined = unit.seconds[backend] == unlimited;
      before.push_back(before.back() + (is_declined ? 0 : unit.seconds[backend]));
      starts.push_back(is_declined ? end : start);
      start = is_declined || unit.must_cut_after ? end : start;
    }
  }
  least_after_.resize(row.units.size() + 1);
  for (std::size_t unit = row.units.size(); unit-- > 0;) {
    least_after_[unit] = least_after_[unit + 1] + std::ranges::min(row.units[unit].seconds);
  }
  host_starts_ = mapped(hosts, [&](const Host& host) {
    return host.memory < unlimited ? starts_within_memory(row, host) : Starts();
  });
}

double OrderedSearch::speed_of(std::span<const std::size_t> hosts) const {
  return sum_of<double>(hosts, [&](std::size_t host) {
    return hosts_[host].threads * std::ranges::max(hosts_[host].speeds);
  });
}

std::size_t OrderedSearch::least_done(std::span<const std::size_t> hosts, double bound) const {
  return std::ranges::lower_bound(least_after_, bound * speed_of(hosts), std::greater<>()) -
         least_after_.begin();
}

double OrderedSearch::steps() const {
  const auto spare = static_cast<double>(hosts_.size() - stages_ + 1);
  return spare * (spare + 1) / 2 *
         static_cast<double>(std::max<std::size_t>(stages_, 1) * row_.units.size() *
                             backend_starts_.size());
}

double OrderedSearch::least_period(std::span<const std::size_t> order) const {
  // Under a tight bound only a narrow band of the table is reached, so tight ones are tried first.
  const double ideal = (least_after_[0] + hop_seconds) / speed_of(order);
  double period = unlimited;
  for (const double slack : {1.1, 2.0, unlimited}) {
    period = period < unlimited ? period : Table<Period>(*this, order, {slack * ideal}).best();
  }
  return period;
}

std::pair<double, std::vector<HostedStage>> OrderedSearch::least_latency(
    std::span<const std::size_t> order, double bound, double seconds_per_host) const {
  const Table<Latency> table(*this, order, {bound, seconds_per_host});
  return {table.best(), table.stages()};
}

}  // namespace stagewise
