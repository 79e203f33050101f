#include "libpipeline/report/assemble.hpp"

#include <algorithm>
#include <cmath>

namespace stagewise {
namespace {

double latency_at(const Recording& recording, double quantile) {
  double rank = quantile * static_cast<double>(recording.ended - recording.failed);
  for (const auto& [step, count] : recording.latencies) {
    rank -= static_cast<double>(count);
    if (rank <= 0) {
      return std::pow(Recording::latency_step, step);
    }
  }
  return 0;
}

Report::Verdict figures_of(const Recording& recording) {
  Report::Verdict verdict{.requests = recording.ended, .failed = recording.failed};
  if (recording.first < recording.last) {
    verdict.seconds = seconds_in(recording.last - recording.first);
    verdict.throughput = static_cast<double>(recording.ended - recording.failed) / verdict.seconds;
    verdict.latency_p50 = latency_at(recording, 0.5);
    verdict.latency_p99 = latency_at(recording, 0.99);
    verdict.mean_in_flight = seconds_in(recording.in_flight) / verdict.seconds;
  }
  return verdict;
}

/// On one host.
std::size_t capacity_of(const Scheduling& scheduling, int threads) {
  std::size_t runs = scheduling.cores.empty() ? threads : scheduling.cores.size();
  if (scheduling.execution != Execution::ComputePool) {
    runs = scheduling.execution == Execution::Handler ? 1 : std::numeric_limits<int>::max();
  }
  return scheduling.concurrency > 0 ? std::min(runs, scheduling.concurrency) : runs;
}

std::string name_of(const Subgraph& subgraph) {
  const std::vector<std::string>& nodes = subgraph.nodes;
  return nodes.empty()       ? "outputs"
         : nodes.size() == 1 ? nodes[0]
                             : nodes.front() + " to " + nodes.back();
}

Report::Host host_of(const ReportedHost& host, const Recording::PlanRecord& record) {
  double busy = 0;
  for (const SubgraphIndex stage : record.stages.indices()) {
    const bool computes =
        record.plan->subgraphs[stage].scheduling.execution == Execution::ComputePool;
    busy += computes ? seconds_in(busy_on(host.serial, record.stages[stage])) : 0;
  }
  const double offered = host.seconds_up * host.info.threads;
  return {host.info.name, host.info.threads, offered > 0 ? std::min(busy / offered, 1.0) : 0};
}

Report::Stage stage_of(SubgraphIndex index, const Recording::PlanRecord& whole,
                       const Options& options, const std::vector<ReportedHost>& hosts,
                       double seconds) {
  const Subgraph& subgraph = whole.plan->subgraphs[index];
  const Recording::StageRecord& record = whole.stages[index];
  Report::Stage stage{.name = name_of(subgraph),
                      .backend = subgraph.backend,
                      .requests = record.counts.requests,
                      .busy_seconds = seconds_in(record.counts.busy),
                      .waiting_seconds = seconds_in(record.counts.waited)};
  std::size_t capacity = hosts.empty() ? capacity_of(subgraph.scheduling, options.threads) : 0;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    const bool has_it = std::ranges::count(hosts[host].info.stages, index.position()) > 0;
    capacity += has_it ? capacity_of(subgraph.scheduling, hosts[host].info.threads) : 0;
    if (has_it || busy_on(hosts[host].serial, record).count() > 0) {
      stage.hosts.push_back(host);
    }
  }
  stage.capacity = std::clamp<std::size_t>(capacity, 1, options.in_flight);
  if (seconds > 0) {
    stage.busy_share =
        std::min(stage.busy_seconds / (seconds * static_cast<double>(stage.capacity)), 1.0);
  }
  if (const std::size_t size = subgraph.scheduling.batch.size; size > 1 && stage.requests > 0) {
    const auto requests = static_cast<double>(stage.requests);
    stage.batch_fill = requests / static_cast<double>(record.calls * size);
    stage.padding = record.counts.padding / requests;
  }
  if (record.program) {
    stage.weight_bytes = record.program->weight_bytes;
    stage.scratch_bytes = record.log->totals().scratch_bytes;
  }
  return stage;
}

void add_timeline(const Recording& recording, const std::vector<ReportedHost>& hosts,
                  Report& report) {
  // Workers whose names are forgotten share the last place.
  const auto place_of = [&](std::uint32_t serial) {
    const std::size_t place =
        std::ranges::find(hosts, serial, &ReportedHost::serial) - hosts.begin();
    return hosts.empty() ? 0 : std::min(place, hosts.size() - 1);
  };
  const auto moment = [&](Clock::time_point time) { return seconds_in(time - recording.first); };
  // Those of one host are numbered together.
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::size_t> threads;
  for (const Recording::RunSpan& span : recording.main.runs) {
    threads.try_emplace({span.host, span.thread});
  }
  for (std::size_t number = 0; auto& entry : threads) {
    entry.second = number++;
  }
  for (const Recording::RunSpan& span : recording.main.runs) {
    report.runs.push_back({span.request, span.stage.position(),
                           threads.at({span.host, span.thread}), moment(span.ready),
                           moment(span.start), moment(span.end), place_of(span.host)});
  }
  std::ranges::stable_sort(report.runs, {}, &Report::Run::start);
  const bool has_lost_runs = recording.main.all_runs > report.runs.size();
  for (const Recording::RequestSpan& span : recording.requests) {
    if (!has_lost_runs || span.ended >= recording.main.runs.front().end) {
      report.requests.push_back(
          {span.request, moment(span.submitted), moment(span.ended), span.has_failed});
    }
  }
  std::ranges::sort(report.requests, {}, &Report::Request::number);
}

}  // namespace

Report assemble_report(const Recording& recording, const Options& options,
                       const ReportedHosts& machines) {
  const std::vector<ReportedHost> hosts = hosts_during(recording, machines);
  Report report{.verdict = figures_of(recording)};
  const Plan& plan = *recording.main.plan;
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    report.stages.push_back(
        stage_of(stage, recording.main, options, hosts, report.verdict.seconds));
  }
  for (const ReportedHost& host : hosts) {
    report.hosts.push_back(host_of(host, recording.main));
  }
  if (recording.main.stages.begin()->program) {
    add_runtime_graph(recording.main, report);
  }
  add_timeline(recording, hosts, report);
  judge(plan, options, hosts, losses_during(recording, machines.history), report);
  return report;
}

}  // namespace stagewise
