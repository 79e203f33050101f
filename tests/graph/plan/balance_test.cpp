#include "graph/partition/balance.hpp"

#include <algorithm>
#include <bit>

#include "tests/support/properties.hpp"

namespace stagewise::test {
namespace {

struct Division {
  double dearest = 0;
  double bytes = 0;
};

/// Bit `i` of `cuts` is a cut after unit `i`.
Division measure(const std::vector<Unit>& units, unsigned cuts) {
  Division division;
  double cost = 0;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    cost += units[unit].cost;
    division.dearest = std::max(division.dearest, cost);
    if ((cuts >> unit & 1U) != 0) {
      division.bytes += units[unit].bytes_after;
      cost = 0;
    }
  }
  return division;
}

void matches_exhaustive_search() {
  std::vector<Unit> units(*rc::gen::inRange(1, 11));
  const unsigned gaps = (1U << (units.size() - 1)) - 1;
  unsigned forced = 0;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    const auto pick = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    units[unit] = {pick(30) * 1.0, pick(100) * 1.0, pick(8) == 0};
    forced |= (units[unit].must_cut_after ? 1U << unit : 0U) & gaps;
  }
  const int wanted = *rc::gen::inRange(0, 13);
  const int cut_count = std::clamp(wanted - 1, std::popcount(forced), std::popcount(gaps));

  const std::vector<std::size_t> part_of = balance(units, wanted);
  unsigned chosen = 0;
  for (std::size_t unit = 0; unit + 1 < units.size(); ++unit) {
    RC_ASSERT(part_of[unit + 1] - part_of[unit] <= 1U);
    chosen |= (part_of[unit + 1] - part_of[unit]) << unit;
  }
  RC_ASSERT(std::popcount(chosen) == cut_count);
  RC_ASSERT((chosen & forced) == forced);

  std::vector<Division> all;
  for (unsigned cuts = 0; cuts <= gaps; ++cuts) {
    if (std::popcount(cuts) == cut_count && (cuts & forced) == forced) {
      all.push_back(measure(units, cuts));
    }
  }
  const double budget = balance_slack * std::ranges::min(all, {}, &Division::dearest).dearest;
  RC_ASSERT(measure(units, chosen).dearest <= budget + 1e-6);
  for (const Division& other : all) {
    RC_ASSERT(other.dearest > budget - 1e-6 || measure(units, chosen).bytes <= other.bytes);
  }
}

TEST_CASE("a division is the best that an exhaustive search finds") {
  check_property(1000, matches_exhaustive_search);
}

}  // namespace
}  // namespace stagewise::test
