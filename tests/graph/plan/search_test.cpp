#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "tests/support/exhaustive.hpp"

namespace stagewise::test {
namespace {

/// Few different values, so that there are ties.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t end) { return engine_() % end; }
  double times(double unit, std::size_t least, std::size_t most) {
    return unit * static_cast<double>(least + below(most - least + 1));
  }

  MeasuredRow row(std::size_t units, std::size_t backends) {
    MeasuredRow row{.input_bytes = times(1e5, 0, 9), .serial_share = times(0.25, 0, 4)};
    row.units.resize(units);
    for (MeasuredUnit& unit : row.units) {
      for (std::size_t backend = 0; backend < backends; ++backend) {
        unit.seconds.push_back(backend > 0 && below(4) == 0 ? unlimited : times(1e-3, 0, 9));
      }
      unit.weight_bytes = times(1e6, 0, 5);
      unit.live_bytes = times(1e5, 0, 9);
      unit.bytes_after = times(1e5, 0, 9);
      unit.must_cut_after = below(12) == 0;
    }
    return row;
  }

  Host host(std::size_t backends) {
    Host host{.threads = static_cast<int>(1 + below(3))};
    for (std::size_t backend = 0; backend < backends; ++backend) {
      host.speeds.push_back(times(0.5, backend > 0 ? 0 : 1, 4));
    }
    host.memory = below(3) == 0 ? unlimited : times(2e6, 2, 8);
    host.bandwidth = times(1e8, 1, 6);
    host.delay = times(1e-4, 0, 3);
    return host;
  }

 private:
  std::mt19937 engine_;
};

void check_shape(const std::vector<HostedStage>& stages, std::size_t units) {
  std::size_t next = 0;
  std::set<std::size_t> used;
  for (const HostedStage& stage : stages) {
    CHECK_EQ(std::exchange(next, stage.end), stage.first);
    CHECK_LT(stage.first, stage.end);
    for (const std::size_t host : stage.hosts) {
      CHECK(used.insert(host).second);
    }
  }
  CHECK_EQ(next, units);
}

TEST_CASE("the search finds what trying every cut, backend and placement does") {
  int possible = 0;
  int cut = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    const std::size_t backends = 1 + dice.below(2);
    const MeasuredRow row = dice.row(1 + dice.below(7), backends);
    std::vector<Host> hosts{dice.host(backends)};
    for (std::size_t more = dice.below(4); more > 0; --more) {
      hosts.push_back(dice.below(3) == 0 ? hosts[0] : dice.host(backends));
    }
    const SearchOptions options{dice.below(3) == 0 ? Goal::Latency : Goal::Throughput,
                                dice.below(2) * dice.below(4), dice.below(4) == 0 ? 4e-3 : 0};
    const Found found = search(row, hosts, options);
    const Worth best = best_by_trying_all(row, hosts, options);
    CHECK(found.is_best);
    REQUIRE_EQ(found.stages.empty(), best.latency == unlimited);
    if (found.stages.empty()) {
      continue;
    }
    ++possible;
    cut += found.stages.size() > 1 ? 1 : 0;
    check_shape(found.stages, row.units.size());
    CHECK((options.stages == 0 || found.stages.size() == options.stages));
    const Worth worth = worth_of(row, hosts, found.stages);
    CHECK_EQ(worth.latency, exactly(best.latency));
    if (options.goal == Goal::Throughput) {
      CHECK_EQ(std::max(worth.period, options.least_period), exactly(best.period));
    }
  }
  CHECK_GT(possible, 900);
  CHECK_GT(cut, 400);
}

TEST_CASE("a stage's cost, worked out by hand") {
  MeasuredRow row{.input_bytes = 1e6, .serial_share = 0.5};
  row.units = {{{0.010 - hop_seconds}, 300, 10, 5e6}, {{0.020}, 500, 40, 2e6}};
  const std::vector<Host> hosts{{1, {1}, 1000, 1e8, 0.001}, {2, {1}, 870, 1e8, 0}};
  const StageCost cost = cost_of(row, hosts, {0, 2, 0, {0, 1}});
  CHECK_EQ(cost.work_period, exactly(0.010));
  CHECK_EQ(cost.transfer_period, exactly(2e6 * 2 / 3 / 1e8));  // The second takes two in three.
  CHECK_EQ(cost.latency, exactly(0.011 + 0.030 + 0.021));
  CHECK_EQ(cost.memory, 880);
  CHECK_FALSE(cost.is_possible);
}

TEST_CASE("many unequal hosts get a valid plan, which does not claim to be the best") {
  Dice dice(1);
  MeasuredRow row = dice.row(40, 1);
  std::vector<Host> hosts(24);
  std::ranges::generate(hosts, [&] { return dice.host(1); });
  const Found found = search(row, hosts, {});
  CHECK_FALSE(found.is_best);
  check_shape(found.stages, 40);
  CHECK_LT(worth_of(row, hosts, found.stages).period, unlimited);
}

}  // namespace
}  // namespace stagewise::test
