#include "actors/protocol/run.hpp"

#include <algorithm>
#include <span>
#include <thread>

#include "actors/protocol/batch.hpp"
#include "actors/request/recorder.hpp"

namespace stagewise {
namespace {

/// One call of a stage's program, for one request or a batch.
class ProgramCall : public RunContext {
 public:
  ProgramCall(SubgraphIndex stage, std::span<Run* const> runs, const ComputePool& pool)
      : stage_(stage), runs_(runs), pool_(pool), deployment_(*runs[0]->errand.job->deployment) {
    for (const Run* const run : runs) {
      recorder_ = recorder_ != nullptr ? recorder_ : run->errand.job->recorder.get();
    }
    log_ = recorder_ != nullptr ? recorder_->log_for(deployment_, stage) : nullptr;
  }

  int parallelism() const override { return pool_.parallelism(); }

  bool is_stopped() const override {
    return std::ranges::all_of(
        runs_, [](const Run* run) { return run->errand.job->progress.is_stopped(); });
  }

  std::uint64_t stream() const override {
    return runs_.size() == 1 ? runs_[0]->errand.job->stream : 0;
  }

  NodeLog* log() const override { return log_.get(); }

  std::vector<Value> run(const std::vector<Value>& inputs) const {
    const Clock::time_point start = Clock::now();
    const std::vector<Tensor> destinations =
        runs_.size() == 1 ? runs_[0]->errand.job->binding.destinations(deployment_, stage_)
                          : std::vector<Tensor>();
    std::vector<Value> outputs = deployment_.run(stage_, inputs, *this, destinations);
    const Clock::time_point end = Clock::now();

    StageCounts counts{.busy = end - start};
    // The requests of a batch that fails are counted when they run again singly.
    if (runs_.size() == 1 || find_first<Failure>(outputs) == nullptr) {
      counts.requests = runs_.size();
      for (const Run* const run : runs_) {
        counts.waited += start - run->ready;
      }
    }
    deployment_.count(stage_, counts);
    if (recorder_ != nullptr) {
      recorder_->add_call(deployment_, spans(start, end), counts, inputs, outputs);
    }
    return outputs;
  }

 private:
  std::vector<Recording::RunSpan> spans(Clock::time_point start, Clock::time_point end) const {
    const std::uint64_t thread = std::hash<std::thread::id>()(std::this_thread::get_id());
    std::vector<Recording::RunSpan> all;
    for (const Run* const run : runs_) {
      if (const Request& job = *run->errand.job; job.recorder.get() == recorder_) {
        all.push_back({job.recorded_as, stage_, thread, run->ready, start, end});
      }
    }
    return all;
  }

  SubgraphIndex stage_;
  std::span<Run* const> runs_;
  const ComputePool& pool_;
  const Topology& deployment_;
  Recorder* recorder_ = nullptr;
  std::shared_ptr<NodeLog> log_;
};

void perform_alone(SubgraphIndex stage, Run& run, const ComputePool& pool) {
  if (run.errand.job->progress.begin()) {
    Run* const only = &run;
    run.outputs = ProgramCall(stage, {&only, 1}, pool).run(take_values(run.inputs));
  }
}

/// Leaves them as they were if the batch fails, since one request may be to blame for all.
void try_together(SubgraphIndex stage, Runs& runs, const ComputePool& pool) try {
  std::vector<Run*> begun;
  for (Run& run : runs) {
    if (run.errand.job->progress.begin()) {
      begun.push_back(&run);
    }
  }
  if (begun.size() < 2) {
    return;
  }
  const Plan& plan = begun[0]->errand.job->deployment->plan();
  const Batch batch(plan.subgraphs[stage].scheduling.batch, begun);
  auto shares = batch.split(ProgramCall(stage, begun, pool).run(batch.merge()));
  for (std::size_t member = 0; member < shares.size(); ++member) {
    begun[member]->outputs = std::move(shares[member]);
    take_values(begun[member]->inputs);
  }
} catch (const std::exception&) {
  return;
}

}  // namespace

void perform(SubgraphIndex stage, Runs& runs, const ComputePool& pool) {
  const Plan& plan = runs[0].errand.job->deployment->plan();
  if (runs.size() > 1 && plan.subgraphs[stage].scheduling.batch.size > 1) {
    try_together(stage, runs, pool);
  }
  for (Run& run : runs) {
    if (!run.outputs) {
      perform_alone(stage, run, pool);
    }
  }
}

}  // namespace stagewise
