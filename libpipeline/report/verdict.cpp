// What limits a pipeline's rate, and what to try.

#include <algorithm>

#include "actors/threads/compute_pool.hpp"
#include "graph/base/error.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/report/assemble.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise {
namespace {

/// From this share of the time on, something counts as fully used.
constexpr double saturated = 0.8;
/// Below this, a run takes little longer than the messages around it.
constexpr double short_run_seconds = 50e-6;
/// From this share of the time on, outages explain why machines were idle.
constexpr double disturbed = 0.1;
/// How all advice on a loss begins.
constexpr std::string_view loss_advice = "Find out why ";

std::string percent(double share) {
  return fmt::format("{:.0f}%", 100 * share);
}

std::string named(const std::string& name) {
  return quote(abridged(name, 60));
}

class Judge {
 public:
  Judge(const Plan& plan, const Options& options, const std::vector<ReportedHost>& hosts,
        const Losses& losses, Report& report)
      : plan_(plan),
        options_(options),
        hosts_(hosts),
        losses_(losses),
        report_(report),
        verdict_(report.verdict) {
    for (const SubgraphIndex index : plan.subgraphs.indices()) {
      const Report::Stage& stage = report.stages[index.position()];
      busy_ += stage.busy_seconds;
      runs_ += static_cast<double>(stage.requests);
      pool_busy_ += shares_pool(plan.subgraphs[index].scheduling) ? stage.busy_seconds : 0;
    }
  }

  void decide() {
    judge_stages();
    if (!losses_.outages.empty()) {
      mention_losses();
    }
  }

 private:
  void judge_stages() {
    if (runs_ == 0 || verdict_.seconds == 0) {
      verdict_.finding = "No request has run.";
      return;
    }
    const auto top = std::ranges::max_element(report_.stages, {}, &Report::Stage::busy_share);
    const std::size_t index = top - report_.stages.begin();
    const Scheduling& scheduling = plan_.subgraphs[SubgraphIndex(index)].scheduling;
    const double pool_share = std::min(pool_busy_ / (verdict_.seconds * options_.threads), 1.0);
    const bool has_own_limit =
        !shares_pool(scheduling) ||
        (scheduling.concurrency > 0 && std::cmp_less(scheduling.concurrency, options_.threads));

    verdict_.bottleneck = index;
    const std::string label = fmt::format("Stage {} ({})", index, named(top->name));
    verdict_.finding =
        fmt::format("{} takes {} of the stages' time", label, percent(top->busy_seconds / busy_));
    // Few requests are in flight also while they fail at once for the lack of a worker.
    if (verdict_.mean_in_flight < 1.2 && losses_.share < disturbed &&
        (options_.threads > 1 || !report_.hosts.empty())) {
      no_overlap();
    } else if (has_own_limit && top->busy_share >= saturated) {
      verdict_.finding = fmt::format("{} is busy {} of the time, with {} at once.", label,
                                     percent(top->busy_share), say_count(top->capacity, "run"));
      advise(scheduling.batch.size > 1
                 ? "Raise its concurrency, its cores or its batch size."
                 : "Raise its concurrency or its cores if that is safe, or let it take batches.");
    } else if (!report_.hosts.empty()) {
      judge_hosts();
    } else if (pool_share >= saturated) {
      cores_are_busy(pool_share);
    } else {
      cores_are_idle(pool_share);
    }
    advise_on_kernels();
  }

  void mention_losses() {
    const cluster::History::Outage& last = losses_.outages.back();
    verdict_.finding += losses_.outages.size() == 1
                            ? fmt::format(" Worker {} was lost: {}.", last.name, last.reason)
                            : fmt::format(" Workers were lost {} times, the last being {}: {}.",
                                          losses_.outages.size(), last.name, last.reason);
    const auto missing = std::ranges::find(losses_.outages, Clock::time_point::max(),
                                           &cluster::History::Outage::until);
    std::string advice =
        missing != losses_.outages.end()
            ? fmt::format("{}worker {} was lost, and start it again or add another.", loss_advice,
                          missing->name)
            : fmt::format("{}worker {} was lost.", loss_advice, last.name);
    if (losses_.share >= disturbed) {
      advice +=
          " Then measure again: requests waited and ran twice, and the figures lack that worker's "
          "last second.";
    }
    verdict_.advice.insert(verdict_.advice.begin(), std::move(advice));
  }

  static bool shares_pool(const Scheduling& scheduling) {
    return scheduling.execution == Execution::ComputePool && scheduling.cores.empty();
  }

  void advise(std::string advice) { verdict_.advice.push_back(std::move(advice)); }

  void no_overlap() {
    verdict_.finding += ". Requests did not overlap.";
    advise(options_.executor == ExecutorKind::Linear
               ? "For a higher rate, use the dataflow executor."
           : options_.in_flight == 1
               ? "For a higher rate, allow more requests in flight."
               : "For a higher rate, submit more requests before waiting for a result.");
  }

  void cores_are_busy(double share) {
    verdict_.finding +=
        fmt::format(", and the compute threads are busy {} of the time.", percent(share));
    if (const int cores = ComputePool::available_cores(); options_.threads < cores) {
      advise(fmt::format("Use more threads: this machine has {} cores.", cores));
    } else {
      advise(
          "Other cuts will not help on this machine, whose cores are all in use. "
          "\"stagewise plan --measure --hosts\" predicts the rate on more or faster ones.");
    }
  }

  void judge_hosts() {
    const Report::Host& top =
        *std::ranges::max_element(report_.hosts, {}, &Report::Host::busy_share);
    if (top.busy_share < saturated) {
      verdict_.finding += fmt::format(", but no machine is busy more than {} of the time.",
                                      percent(top.busy_share));
      if (losses_.share < disturbed) {
        advise_on_waiting();
        advise("If the links are full, cut into fewer stages, or where fewer bytes cross.");
      }
      return;
    }
    verdict_.finding +=
        fmt::format(", and {} is busy {} of the time.", named(top.name), percent(top.busy_share));
    if (losses_.share >= disturbed) {
      return;
    }
    bool has_slack = false;
    for (std::size_t host = 1; host < hosts_.size(); ++host) {
      has_slack = has_slack || (hosts_[host].info.is_up && hosts_[host].seconds_up > 0 &&
                                report_.hosts[host].busy_share < saturated * top.busy_share);
    }
    advise(has_slack
               ? "Other workers have time to spare. Leave the cuts and the placement open, or "
                 "use \"stagewise plan --measure --workers\"."
               : "All workers are in use. Add more, or faster ones.");
  }

  void cores_are_idle(double share) {
    verdict_.finding +=
        fmt::format(", but the compute threads are busy only {} of the time.", percent(share));
    advise_on_waiting();
  }

  void advise_on_waiting() {
    if (busy_ / runs_ < short_run_seconds) {
      advise(
          fmt::format("A run takes {}, little more than the messages around it. Use fewer "
                      "stages, or put more work in each request.",
                      say_seconds(busy_ / runs_)));
    } else if (verdict_.mean_in_flight < saturated * options_.in_flight) {
      advise(
          fmt::format("The pipeline waits for its caller: {:.1f} requests were in flight, of {} "
                      "allowed. Speed up what reads the inputs or takes the results.",
                      verdict_.mean_in_flight, options_.in_flight));
    } else if (!plan_.states.empty()) {
      advise("A stream's requests wait for each other's state. Run more streams side by side.");
    } else {
      advise("The pipeline is full while cores are idle. Allow more requests or bytes in flight.");
    }
  }

  void advise_on_kernels() {
    std::map<std::string, double> plain;
    for (const Report::Node& node : report_.nodes) {
      if (node.implementation == "plain" && !node.original_types.empty()) {
        plain[node.original_types[0]] += node.seconds;
      }
    }
    for (const auto& [type, seconds] : plain) {
      if (seconds > 0.1 * busy_) {
        advise(
            fmt::format("{} has no tuned kernel for these inputs, and takes {} of the time. "
                        "Only float32 is tuned, and a function can replace the operator.",
                        named(type), percent(seconds / busy_)));
      }
    }
    const auto slowest = std::ranges::max_element(report_.nodes, {}, &Report::Node::seconds);
    if (report_.nodes.size() > 1 && slowest->seconds > 0.25 * busy_) {
      advise(fmt::format("One node, {}, takes {} of the time.", named(slowest->name),
                         percent(slowest->seconds / busy_)));
    }
  }

  const Plan& plan_;
  const Options& options_;
  const std::vector<ReportedHost>& hosts_;
  const Losses& losses_;
  const Report& report_;
  Report::Verdict& verdict_;
  double busy_ = 0;
  /// Of that, on the pipeline's compute threads.
  double pool_busy_ = 0;
  double runs_ = 0;
};

}  // namespace

void judge(const Plan& plan, const Options& options, const std::vector<ReportedHost>& hosts,
           const Losses& losses, Report& report) {
  Judge(plan, options, hosts, losses, report).decide();
}

bool is_about_a_loss(const std::string& advice) {
  return advice.starts_with(loss_advice);
}

}  // namespace stagewise
