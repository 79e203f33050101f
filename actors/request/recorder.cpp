#include "actors/request/recorder.hpp"

#include <algorithm>
#include <cmath>

#include "actors/request/budget.hpp"

namespace stagewise {
namespace {

template <typename Span>
void keep_latest(std::deque<Span>& spans, const Span& span) {
  spans.push_back(span);
  if (spans.size() > Recording::kept_spans) {
    spans.pop_front();
  }
}

/// Of a fan-out's items, the first stands for all.
const Tensor* sample_of(const Value& value) {
  const auto* const items = std::get_if<Items>(&value);
  if (items == nullptr) {
    return std::get_if<Tensor>(&value);
  }
  const auto first =
      std::ranges::find_if(items->tensors, [](const Tensor& item) { return bool(item); });
  return first != items->tensors.end() ? &*first : nullptr;
}

void tally_ports(std::vector<Recording::PortTally>& ports, const std::vector<Value>& values) {
  for (std::size_t port = 0; port < ports.size(); ++port) {
    if (const Tensor* const tensor = sample_of(values[port])) {
      ports[port].last = TensorNote::of(*tensor);
      ports[port].bytes += bytes_in(values[port]);
      ++ports[port].count;
    }
  }
}

void add_ports(std::vector<Recording::PortTally>& ports,
               const std::vector<Recording::PortTally>& more) {
  for (std::size_t port = 0; port < std::min(ports.size(), more.size()); ++port) {
    if (more[port].count > 0) {
      ports[port] = {more[port].last, ports[port].count + more[port].count,
                     ports[port].bytes + more[port].bytes};
    }
  }
}

}  // namespace

Recorder::Watched& Recorder::watch(const Version& version) {
  const Plan& plan = version.topology->plan;
  const auto [entry, is_new] = plans_.try_emplace(&plan);
  Watched& watched = entry->second;
  if (is_new) {
    watched.record.plan = {version.topology, &plan};
    for (const Subgraph& subgraph : plan.subgraphs) {
      Recording::StageRecord& stage = watched.record.stages[watched.record.stages.add({})];
      stage.inputs.resize(subgraph.inputs.size());
      stage.outputs.resize(subgraph.outputs.size());
      if (records_nodes_) {
        stage.program = std::make_shared<const ProgramInfo>();
        stage.log = std::make_shared<NodeLog>(0);
      }
      watched.programs.add({});
    }
  }
  return watched;
}

void Recorder::describe(const Version& version, const Programs& programs) {
  std::unique_lock lock(mutex_);
  watch(version);
  lock.unlock();
  for (const SubgraphIndex stage : programs.indices()) {
    log_for(version, stage, programs[stage]);
  }
}

// New weights are a new program, which carries on the counts unless it is fused in another way.
std::shared_ptr<NodeLog> Recorder::log_for(const Version& version, SubgraphIndex stage,
                                           const std::shared_ptr<const Program>& program) {
  if (!records_nodes_) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  Watched& watched = watch(version);
  Recording::StageRecord& record = watched.record.stages[stage];
  if (std::exchange(watched.programs[stage], program).lock() != program) {
    ProgramInfo info = program->describe();
    if (record.program->nodes != info.nodes) {
      record.log = std::make_shared<NodeLog>(info.nodes.size());
    }
    record.program = std::make_shared<const ProgramInfo>(std::move(info));
  }
  return record.log;
}

void Recorder::add_call(const Version& version, std::span<const Recording::RunSpan> spans,
                        const StageCounts& counts, const std::vector<Value>& inputs,
                        const std::vector<Value>& outputs) {
  const std::lock_guard lock(mutex_);
  Recording::PlanRecord& record = watch(version).record;
  for (const Recording::RunSpan& span : spans) {
    keep_latest(record.runs, span);
    cover(span.ready, span.end);
  }
  record.all_runs += spans.size();
  Recording::StageRecord& stage = record.stages[spans[0].stage];
  ++stage.calls;
  stage.counts += counts;
  if (records_nodes_) {
    tally_ports(stage.inputs, inputs);
    tally_ports(stage.outputs, outputs);
  }
}

void Recorder::add_request(const Recording::RequestSpan& span) {
  const std::chrono::duration<double> latency = span.ended - span.submitted;
  const double step = std::log(std::max(latency.count(), 1e-9)) / std::log(Recording::latency_step);
  const std::lock_guard lock(mutex_);
  keep_latest(recording_.requests, span);
  cover(span.submitted, span.ended);
  ++recording_.ended;
  recording_.in_flight += span.ended - span.submitted;
  ++(span.has_failed ? recording_.failed
                     : recording_.latencies[static_cast<int>(std::lround(step))]);
}

Recording::Excerpt Recorder::take_excerpt(const Plan& plan) {
  const std::lock_guard lock(mutex_);
  const auto found = plans_.find(&plan);
  if (found == plans_.end()) {
    return {};
  }
  Recording::PlanRecord& record = found->second.record;
  Recording::Excerpt excerpt{{}, std::exchange(record.runs, {}), std::exchange(record.all_runs, 0)};
  for (const SubgraphIndex index : record.stages.indices()) {
    if (Recording::StageRecord& stage = record.stages[index]; stage.calls > 0) {
      using Ports = std::vector<Recording::PortTally>;
      excerpt.stages.push_back({index, std::exchange(stage.counts, {}),
                                std::exchange(stage.calls, 0),
                                std::exchange(stage.inputs, Ports(stage.inputs.size())),
                                std::exchange(stage.outputs, Ports(stage.outputs.size())),
                                stage.log ? stage.log->take() : NodeLog::Totals()});
    }
  }
  return excerpt;
}

void Recorder::add_excerpt(const Version& version, const Recording::Excerpt& excerpt,
                           std::uint32_t host, Clock::duration lead) {
  const std::lock_guard lock(mutex_);
  Watched& watched = watch(version);
  for (const Recording::RunSpan& span : excerpt.runs) {
    keep_latest(watched.record.runs, {span.request, span.stage, span.thread, span.ready - lead,
                                      span.start - lead, span.end - lead, host});
    cover(span.ready - lead, span.end - lead);
  }
  watched.record.all_runs += excerpt.all_runs;
  for (const Recording::Excerpt::Stage& more : excerpt.stages) {
    Recording::StageRecord& stage = watched.record.stages[more.index];
    stage.counts += more.counts;
    stage.calls += more.calls;
    stage.busy_elsewhere[host] += more.counts.busy;
    add_ports(stage.inputs, more.inputs);
    add_ports(stage.outputs, more.outputs);
    if (stage.log) {
      stage.log->add(more.nodes);
    }
  }
}

void Recorder::forget_host(std::uint32_t host) {
  const std::lock_guard lock(mutex_);
  for (auto& [plan, watched] : plans_) {
    for (Recording::StageRecord& stage : watched.record.stages) {
      if (const auto entry = stage.busy_elsewhere.extract(host)) {
        stage.busy_elsewhere[Recording::forgotten_host] += entry.mapped();
      }
    }
  }
}

void Recorder::cover(Clock::time_point from, Clock::time_point to) {
  recording_.first = std::min(recording_.first, from);
  recording_.last = std::max(recording_.last, to);
}

Recording Recorder::recording() const {
  const std::lock_guard lock(mutex_);
  Recording copy = recording_;
  const auto runs_of = [](const auto& entry) { return entry.second.record.all_runs; };
  copy.main = std::ranges::max_element(plans_, {}, runs_of)->second.record;
  return copy;
}

}  // namespace stagewise
