#include "libpipeline/report/assemble.hpp"

#include <algorithm>
#include <cmath>

namespace stagewise {
namespace {

double latency_at(const Recording& recording, double quantile) {
  double rank = quantile * static_cast<double>(recording.ended - recording.failed);
  for (const auto& [step, count] : recording.latencies) {
    if ((rank -= static_cast<double>(count)) <= 0) {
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

std::size_t capacity_of(const Scheduling& scheduling, const Options& options) {
  std::size_t runs = scheduling.cores.empty() ? options.threads : scheduling.cores.size();
  if (scheduling.venue != Venue::ComputePool) {
    runs = scheduling.venue == Venue::Handler ? 1 : SIZE_MAX;
  }
  runs = scheduling.concurrency > 0 ? std::min(runs, scheduling.concurrency) : runs;
  return std::min<std::size_t>(runs, options.in_flight);
}

std::string name_of(const Subgraph& subgraph) {
  const std::vector<std::string>& nodes = subgraph.nodes;
  return nodes.empty()       ? "outputs"
         : nodes.size() == 1 ? nodes[0]
                             : nodes.front() + " to " + nodes.back();
}

Report::Stage stage_of(const Subgraph& subgraph, const Recording::StageRecord& record,
                       const Options& options, double seconds) {
  Report::Stage stage{.name = name_of(subgraph),
                      .backend = subgraph.backend,
                      .requests = record.counts.requests,
                      .busy_seconds = seconds_in(record.counts.busy),
                      .capacity = capacity_of(subgraph.scheduling, options),
                      .waiting_seconds = seconds_in(record.counts.waited)};
  if (seconds > 0) {
    stage.busy_share =
        std::min(stage.busy_seconds / (seconds * static_cast<double>(stage.capacity)), 1.0);
  }
  if (record.program) {
    stage.weight_bytes = record.program->weight_bytes;
    stage.scratch_bytes = record.log->totals().scratch_bytes;
  }
  return stage;
}

void add_timeline(const Recording& recording, Report& report) {
  const auto moment = [&](Clock::time_point time) { return seconds_in(time - recording.first); };
  std::map<std::thread::id, std::size_t> threads;
  for (const Recording::RunSpan& span : recording.main.runs) {
    report.runs.push_back({span.request, span.stage.position(),
                           threads.try_emplace(span.thread, threads.size()).first->second,
                           moment(span.ready), moment(span.start), moment(span.end)});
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

Report assemble_report(const Recording& recording, const Options& options) {
  Report report{.verdict = figures_of(recording)};
  const Plan& plan = *recording.main.plan;
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    report.stages.push_back(stage_of(plan.subgraphs[stage], recording.main.stages[stage], options,
                                     report.verdict.seconds));
  }
  if (recording.main.stages.begin()->program) {
    add_runtime_graph(recording.main, report);
  }
  add_timeline(recording, report);
  judge(plan, options, report);
  return report;
}

}  // namespace stagewise
