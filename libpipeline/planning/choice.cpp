#include "libpipeline/planning/choice.hpp"

#include <algorithm>
#include <functional>

#include "libpipeline/report/words.hpp"

namespace stagewise {
namespace {

/// Between stages of one machine. It only decides ties, for the cut that fewer bytes cross.
constexpr double memory_bandwidth = 1e12;

std::string say_size(double bytes) {
  return say_bytes(static_cast<std::int64_t>(bytes));
}

/// What the model needs of one host that runs it whole.
double whole_memory(const MeasuredRow& row, const Host& host) {
  return cost_of(row, {host}, {0, row.units.size(), 0, {0}}).memory;
}

[[noreturn]] void refuse_cluster(const MeasuredRow& row, const Cluster& cluster,
                                 std::size_t stages) {
  const Host& largest = *std::ranges::max_element(cluster.hosts, {}, &Host::memory);
  double hardest = 0;
  for (const MeasuredUnit& unit : row.units) {
    hardest = std::max(hardest, memory_on(largest, unit.weight_bytes, unit.live_bytes));
  }
  if (largest.memory == unlimited) {
    fail("no plan suits these hosts' memory and backends");
  }
  fail(
      "the model does not fit these hosts{}: whole, it needs {}, and its largest operation {}; "
      "the largest host has {}",
      stages > 0 ? " in " + say_count(stages, "stage") : "", say_size(whole_memory(row, largest)),
      say_size(hardest), say_size(largest.memory));
}

class ClusterChooser {
 public:
  ClusterChooser(const MeasuredRow& row, const Cluster& cluster, Goal goal)
      : row_(row),
        cluster_(cluster),
        goal_(goal),
        caller_period_(std::max(row.input_bytes, row.units.back().bytes_after) /
                       cluster.caller_bandwidth) {}

  /// It has no stages if there is no way.
  Choice choose(std::size_t stages) const {
    Found found = search(row_, cluster_.hosts, {goal_, stages, caller_period_});
    Choice choice{std::move(found.stages)};
    double period = caller_period_;
    std::string limit = "the caller's link, which carries every input and result";
    for (const HostedStage& stage : choice.stages) {
      const StageCost cost = cost_of(row_, cluster_.hosts, stage);
      if (cost.period() > period) {
        period = cost.period();
        limit = fmt::format("the {} of {}", cost.work_period == period ? "compute" : "links",
                            hosts_of(stage));
      }
      choice.prediction.latency += cost.latency;
      choice.memory.push_back(cost.memory);
    }
    choice.prediction.throughput = 1 / period;
    choice.prediction.notes = {"The rate is limited by " + limit + '.'};
    if (!found.is_best) {
      choice.prediction.notes.emplace_back(
          "There are too many unequal hosts to try in every order, so a better plan may exist.");
    }
    return choice;
  }

  /// Why it has as many stages as it has.
  std::string explain(const Choice& choice, bool was_asked) const {
    const std::size_t count = choice.stages.size();
    if (was_asked) {
      const Choice best = choose(0);
      return best.stages.size() == count
                 ? fmt::format("{}, as asked, is also the best number.", say_count(count, "stage"))
                 : fmt::format(
                       "{}, as asked. {} would give {:.1f} requests/s, and {} for a lone one.",
                       say_count(count, "stage"),
                       best.stages.size() == 1 ? "One replicated stage"
                                               : say_count(best.stages.size(), "stage"),
                       best.prediction.throughput, say_seconds(best.prediction.latency));
    }
    if (count == 1) {
      return fmt::format("One stage, replicated on {}, is best: a cut would only add transfers.",
                         say_count(choice.stages[0].hosts.size(), "host"));
    }
    const Choice whole = choose(1);
    return whole.stages.empty()
               ? fmt::format("{} are needed: no host can hold the whole model.",
                             say_count(count, "stage"))
               : fmt::format(
                     "{} are best. One replicated stage would give {:.1f} requests/s, and "
                     "{} for a lone one.",
                     say_count(count, "stage"), whole.prediction.throughput,
                     say_seconds(whole.prediction.latency));
  }

 private:
  std::string hosts_of(const HostedStage& stage) const {
    const std::size_t others = stage.hosts.size() - 1;
    return quote(cluster_.names[stage.hosts[0]]) +
           (others > 0 ? " and " + say_count(others, "other replica") : "");
  }

  const MeasuredRow& row_;
  const Cluster& cluster_;
  Goal goal_;
  double caller_period_;
};

}  // namespace

Choice choose_for_machine(const MeasuredRow& row, const Host& machine, std::size_t stages) {
  const double memory = whole_memory(row, machine);
  if (memory > machine.memory) {
    fail("the model needs {}, and the machine has {}; cuts help only across hosts",
         say_size(memory), say_size(machine.memory));
  }
  // Balancing the stages is the same as giving each a machine of its own.
  const std::size_t forced = std::count_if(row.units.begin(), row.units.end() - 1,
                                           std::mem_fn(&MeasuredUnit::must_cut_after));
  const std::size_t count = std::clamp(stages, forced + 1, row.units.size());
  const std::vector<Host> stand_ins(count,
                                    {machine.threads, machine.speeds, unlimited, memory_bandwidth});
  Choice choice{search(row, stand_ins, {.stages = count}).stages};
  double period = 0;
  for (HostedStage& stage : choice.stages) {
    const StageCost cost = cost_of(row, stand_ins, stage);
    period += cost.work_period;
    choice.prediction.latency += cost.latency;
    choice.memory.push_back(cost.memory);
    stage.hosts.clear();
  }
  choice.prediction.throughput = 1 / period;
  const std::string verdict = fmt::format(
      "One stage, replicated on this machine's {}, is best: on equal cores a cut only adds cost.",
      say_count(machine.threads, "thread"));
  choice.prediction.notes = {count > 1 ? say_count(count, "stage") + ", as asked. " + verdict
                                       : verdict};
  return choice;
}

Choice choose_for_cluster(MeasuredRow row, const Cluster& cluster, Goal goal, std::size_t stages) {
  if (stages > cluster.hosts.size()) {
    fail("{} need as many hosts, and there are {}", say_count(stages, "stage"),
         cluster.hosts.size());
  }
  // A forced cut need not part hosts.
  for (MeasuredUnit& unit : row.units) {
    unit.must_cut_after = false;
  }
  stages = std::min(stages, row.units.size());
  const ClusterChooser chooser(row, cluster, goal);
  Choice choice = chooser.choose(stages);
  if (choice.stages.empty()) {
    refuse_cluster(row, cluster, stages);
  }
  std::vector<std::string>& notes = choice.prediction.notes;
  notes.insert(notes.begin(), chooser.explain(choice, stages > 0));
  std::size_t idle = cluster.hosts.size();
  for (const HostedStage& stage : choice.stages) {
    idle -= stage.hosts.size();
  }
  if (idle > 0) {
    notes.push_back(fmt::format("{} of the {} would add nothing.", say_count(idle, "host"),
                                cluster.hosts.size()));
  }
  return choice;
}

}  // namespace stagewise
