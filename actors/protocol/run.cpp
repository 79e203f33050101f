#include "actors/protocol/run.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <thread>

#include "actors/protocol/batch.hpp"
#include "actors/request/recorder.hpp"
#include "graph/base/at_exit.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

thread_local int priority_of_thread = 0;

/// One call of a stage's program, for one request or a batch.
class ProgramCall : public RunContext {
 public:
  ProgramCall(SubgraphIndex stage, std::span<Run* const> runs, const ComputePool& pool)
      : stage_(stage), runs_(runs), pool_(pool), version_(*runs[0]->ticket.request->version) {
    for (const Run* const run : runs) {
      recorder_ = recorder_ != nullptr ? recorder_ : run->ticket.request->recorder.get();
    }
    log_ = recorder_ != nullptr ? recorder_->log_for(version_, stage, runs[0]->program) : nullptr;
  }

  int parallelism() const override { return pool_.parallelism(); }

  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    count > 1 && pool_.can_help() ? pool_.for_each(count, body) : RunContext::for_each(count, body);
  }

  bool is_stopped() const override {
    return std::ranges::all_of(
        runs_, [](const Run* run) { return run->ticket.request->progress.is_stopped(); });
  }

  std::uint64_t stream() const override {
    return runs_.size() == 1 ? runs_[0]->ticket.request->stream : 0;
  }

  NodeLog* log() const override { return log_.get(); }

  /// Adds its time to `total`. `padding` is as in `Batch`.
  std::vector<Value> run(const std::vector<Value>& inputs, Clock::duration& total,
                         double padding = 0) const {
    const Clock::time_point start = Clock::now();
    std::vector<Value> outputs = outputs_or_failures(inputs);
    const Clock::time_point end = Clock::now();

    // The requests of a batch that fails are counted when they run again singly.
    const bool has_failed = find_first<Failure>(outputs) != nullptr;
    total += end - start;
    thread_local std::vector<Clock::duration> waits;
    waits.clear();
    for (const Run* const run : runs_.first(has_failed && runs_.size() > 1 ? 0 : runs_.size())) {
      waits.push_back(start - run->ready);
    }
    version_.topology->meters[stage_].add_run(end - start, waits, has_failed);
    if (recorder_ != nullptr) {
      const StageCounts counts{waits.size(), end - start, std::reduce(waits.begin(), waits.end()),
                               padding * static_cast<double>(waits.size())};
      recorder_->add_call(version_, spans(start, end), counts, inputs, outputs);
    }
    return outputs;
  }

 private:
  std::vector<Value> outputs_or_failures(const std::vector<Value>& inputs) const {
    const Topology& topology = *version_.topology;
    const std::size_t ports = topology.plan.subgraphs[stage_].outputs.size();
    try {
      const std::vector<Tensor> destinations =
          runs_.size() == 1 ? runs_[0]->ticket.request->binding.destinations(topology, stage_)
                            : std::vector<Tensor>();
      std::vector<Value> outputs = runs_[0]->program->run_into(inputs, destinations, *this);
      if (outputs.size() != ports) {
        fail("the backend gave {} values for {} output ports", outputs.size(), ports);
      }
      return outputs;
    } catch (...) {
      return {ports, current_failure(stage_context(stage_))};
    }
  }

  std::vector<Recording::RunSpan> spans(Clock::time_point start, Clock::time_point end) const {
    const std::uint64_t thread = std::hash<std::thread::id>()(std::this_thread::get_id());
    std::vector<Recording::RunSpan> all;
    for (const Run* const run : runs_) {
      if (const Request& request = *run->ticket.request; request.recorder.get() == recorder_) {
        all.push_back({request.recorded_as, stage_, thread, run->ready, start, end});
      }
    }
    return all;
  }

  SubgraphIndex stage_;
  std::span<Run* const> runs_;
  const ComputePool& pool_;
  const Version& version_;
  Recorder* recorder_ = nullptr;
  std::shared_ptr<NodeLog> log_;
};

void perform_alone(SubgraphIndex stage, Run& run, const ComputePool& pool, Clock::duration& total) {
  if (run.ticket.request->progress.begin()) {
    Run* const only = &run;
    run.outputs = ProgramCall(stage, {&only, 1}, pool).run(take_values(run.inputs), total);
  }
}

/// Leaves them as they were if the batch fails, since one request may be to blame for all.
void try_together(SubgraphIndex stage, Runs& runs, const ComputePool& pool,
                  Clock::duration& total) try {
  std::vector<Run*> begun;
  for (Run& run : runs) {
    if (run.ticket.request->progress.begin()) {
      begun.push_back(&run);
    }
  }
  if (begun.size() < 2) {
    return;
  }
  const Plan& plan = begun[0]->ticket.request->topology().plan;
  const Batch batch(plan.subgraphs[stage].scheduling.batch, begun);
  auto shares =
      batch.split(ProgramCall(stage, begun, pool).run(batch.merge(), total, batch.padding()));
  for (std::size_t member = 0; member < shares.size(); ++member) {
    begun[member]->outputs = std::move(shares[member]);
    take_values(begun[member]->inputs);
  }
} catch (const std::exception&) {
  return;
}

}  // namespace

Clock::duration perform(SubgraphIndex stage, Runs& runs, const ComputePool& pool) {
  const int outer = std::exchange(priority_of_thread, runs[0].ticket.priority);
  const AtExit restore([outer] { priority_of_thread = outer; });
  Clock::duration total{};
  const Plan& plan = runs[0].ticket.request->topology().plan;
  if (runs.size() > 1 && plan.subgraphs[stage].scheduling.batch.size > 1) {
    try_together(stage, runs, pool, total);
  }
  for (Run& run : runs) {
    if (!run.outputs) {
      perform_alone(stage, run, pool, total);
    }
  }
  return total;
}

int running_priority() {
  return priority_of_thread;
}

}  // namespace stagewise
