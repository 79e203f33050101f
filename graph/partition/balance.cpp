#include "graph/partition/balance.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>

namespace stagewise {
namespace {

constexpr double unreachable = std::numeric_limits<double>::infinity();

/// For each `end` from 1 on, the first unit of the longest allowed run that stops before `end`. A
/// single unit is always allowed.
std::vector<std::size_t> earliest_starts(const std::vector<Unit>& units, double budget) {
  std::vector<std::size_t> starts(units.size() + 1);
  std::vector<double> cost_before(units.size() + 1);
  for (std::size_t end = 1; end <= units.size(); ++end) {
    cost_before[end] = cost_before[end - 1] + units[end - 1].cost;
    std::size_t start = end > 1 && units[end - 2].must_cut_after ? end - 1 : starts[end - 1];
    while (start + 1 < end && cost_before[end] - cost_before[start] > budget) {
      ++start;
    }
    starts[end] = start;
  }
  return starts;
}

std::size_t fewest_parts(const std::vector<Unit>& units, double budget) {
  const std::vector<std::size_t> starts = earliest_starts(units, budget);
  std::size_t parts = 0;
  for (std::size_t end = units.size(); end > 0; end = starts[end]) {
    ++parts;
  }
  return parts;
}

double least_budget(const std::vector<Unit>& units, std::size_t parts) {
  double low = 0;
  double high = 0;
  for (const Unit& unit : units) {
    low = std::max(low, unit.cost);
    high += unit.cost;
  }
  constexpr int halvings = 40;
  for (int round = 0; round < halvings; ++round) {
    const double middle = (low + high) / 2;
    (fewest_parts(units, middle) <= parts ? high : low) = middle;
  }
  return high;
}

}  // namespace

std::vector<std::size_t> balance(const std::vector<Unit>& units, std::size_t parts) {
  const std::size_t count = units.size();
  parts = std::clamp(parts, fewest_parts(units, unreachable), count);
  const auto starts = earliest_starts(units, least_budget(units, parts) * balance_slack);

  // After each round, bytes[end] is the least that crosses when the units before `end` are divided
  // into that many parts. The best start of the last part is a minimum over a sliding window.
  std::vector<double> bytes(count + 1, unreachable);
  bytes[0] = 0;
  std::vector<std::vector<std::uint32_t>> best_start(parts, std::vector<std::uint32_t>(count + 1));
  for (std::size_t part = 0; part < parts; ++part) {
    std::vector<double> next(count + 1, unreachable);
    std::deque<std::uint32_t> window;
    for (std::uint32_t end = 1; end <= count; ++end) {
      while (!window.empty() && bytes[window.back()] >= bytes[end - 1]) {
        window.pop_back();
      }
      window.push_back(end - 1);
      while (window.front() < starts[end]) {
        window.pop_front();
      }
      best_start[part][end] = window.front();
      next[end] = bytes[window.front()] + units[end - 1].bytes_after;
    }
    bytes = std::move(next);
  }

  std::vector<std::size_t> part_of(count);
  for (std::size_t part = parts, end = count; part-- > 0;) {
    for (const std::size_t start = best_start[part][end]; end > start; --end) {
      part_of[end - 1] = part;
    }
  }
  return part_of;
}

}  // namespace stagewise
