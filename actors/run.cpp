#include "actors/run.hpp"

#include <algorithm>
#include <span>

#include "actors/batch.hpp"

namespace stagewise {
namespace {

class Context : public RunContext {
 public:
  Context(std::span<Run* const> runs, const ComputePool& pool) : runs_(runs), pool_(pool) {}

  int parallelism() const override { return pool_.parallelism(); }

  bool is_stopped() const override {
    return std::ranges::all_of(
        runs_, [](const Run* run) { return run->errand.job->progress.is_stopped(); });
  }

  std::uint64_t stream() const override { return runs_.size() == 1 ? job().stream : 0; }

  const Job& job() const { return *runs_[0]->errand.job; }

 private:
  std::span<Run* const> runs_;
  const ComputePool& pool_;
};

void perform_alone(SubgraphIndex stage, Run& run, const ComputePool& pool) {
  if (run.errand.job->progress.begin()) {
    Run* const only = &run;
    const Context context({&only, 1}, pool);
    run.outputs = context.job().deployment->run(stage, take_values(run.inputs), context);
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
  const Context context(begun, pool);
  const Deployment& deployment = *context.job().deployment;
  const Batch batch(deployment.plan().subgraphs[stage].scheduling.batch, begun);
  auto shares = batch.split(deployment.run(stage, batch.merge(), context, begun.size()));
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
