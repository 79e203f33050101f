// Which stage a host can join depends on the order of the hosts. This file tries orders, and
// ordered_search.cpp finds the best plan for one.

#include "graph/hosts/search.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "graph/hosts/ordered_search.hpp"

namespace stagewise {
namespace {

/// About a second's worth of steps, for each of the two passes.
constexpr double most_steps = 1e8;
constexpr double most_orders = 5040;

using Order = std::vector<std::size_t>;

/// Every order that differs by more than equal hosts; or none, if there are more than `most`.
std::vector<Order> all_orders(const std::vector<Host>& hosts, std::size_t most) {
  std::vector<std::size_t> kinds;
  std::vector<Order> members(hosts.size());
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    kinds.push_back(std::ranges::find(hosts, hosts[host]) - hosts.begin());
    members[kinds.back()].push_back(host);
  }
  std::ranges::sort(kinds);
  std::vector<Order> orders;
  do {
    if (orders.size() == most) {
      return {};
    }
    std::vector<std::size_t> used(hosts.size());
    Order& order = orders.emplace_back();
    for (const std::size_t kind : kinds) {
      order.push_back(members[kind][used[kind]++]);
    }
  } while (std::next_permutation(kinds.begin(), kinds.end()));
  return orders;
}

/// Orders in which hosts that make good replicas of each other are neighbours.
std::vector<Order> likely_orders(const std::vector<Host>& hosts, std::size_t most) {
  const auto speed = [](const Host& host) { return host.threads * std::ranges::max(host.speeds); };
  const std::vector<std::function<double(const Host&)>> keys{
      [&](const Host& host) { return host.bandwidth / speed(host); },
      [](const Host& host) { return host.memory; }, speed};
  std::vector<Order> orders;
  for (const double sign : {-1, 1}) {
    for (const auto& key : keys) {
      Order order(hosts.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {},
                               [&](std::size_t host) { return sign * key(hosts[host]); });
      if (orders.size() < most && std::ranges::count(orders, order) == 0) {
        orders.push_back(std::move(order));
      }
    }
  }
  return orders;
}

}  // namespace

Found search(const MeasuredRow& row, const std::vector<Host>& hosts, const SearchOptions& options) {
  if (options.stages > hosts.size()) {
    return {};
  }
  const OrderedSearch ordered(row, hosts, options.stages);
  const auto most =
      static_cast<std::size_t>(std::clamp(most_steps / ordered.steps(), 1.0, most_orders));
  std::vector<Order> orders = all_orders(hosts, most);
  Found found{.is_best = !orders.empty()};
  orders = found.is_best ? std::move(orders) : likely_orders(hosts, most);

  const bool is_for_rate = options.goal == Goal::Throughput;
  std::vector<double> periods(orders.size());
  double bound = unlimited;
  if (is_for_rate) {
    std::ranges::transform(orders, periods.begin(),
                           [&](const Order& order) { return ordered.least_period(order); });
    bound = std::max(std::ranges::min(periods), options.least_period) * (1 + 1e-9);
  }
  // Too little to outweigh any real time, and enough to decide ties.
  const double seconds_per_host = is_for_rate ? 1e-12 : -1e-12;
  double least = unlimited;
  for (std::size_t order = 0; order < orders.size(); ++order) {
    if (periods[order] <= bound) {
      auto [latency, stages] = ordered.least_latency(orders[order], bound, seconds_per_host);
      if (latency < least) {
        least = latency;
        found.stages = std::move(stages);
      }
    }
  }
  return found;
}

}  // namespace stagewise
