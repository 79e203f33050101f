#include "actors/admission/executor.hpp"
#include "actors/protocol/stage_flow.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// Takes one request at a time through a plan, with a queue in place of the actors' mailboxes.
class Walk {
 public:
  Walk(std::shared_ptr<const Plan> plan, const std::shared_ptr<ComputePool>& pool)
      : plan_(std::move(plan)), usual_(*pool), ends_(*plan_, sender()) {
    for (const SubgraphIndex stage : plan_->subgraphs.indices()) {
      stages_.add({*plan_, stage, {}, sender()});
      pools_.add(ComputePool::of(plan_->subgraphs[stage].scheduling, pool));
    }
  }

  Completion run(Start request) {
    const std::shared_ptr<const Topology> deployment = request.errand.job->deployment;
    ends_.start(std::move(request));
    // One pass is enough, but for a fan-out, which releases an item in each.
    for (deliver(); !ending_;) {
      for (const SubgraphIndex stage : deployment->order()) {
        run_ready(stage);
      }
    }
    return *std::exchange(ending_, std::nullopt);
  }

 private:
  Send sender() {
    return [this](SubgraphIndex stage, Delivery delivery) {
      mail_.emplace_back(stage, std::move(delivery));
    };
  }

  void run_ready(SubgraphIndex stage) {
    StageFlow& flow = stages_[stage];
    ComputePool& pool = *pools_[stage];
    for (Runs runs = flow.next_runs(); !runs.empty(); runs = flow.next_runs()) {
      const auto work = [&] { perform(stage, runs, pool); };
      &pool == &usual_ ? work() : pool.execute(work);
      flow.finish(std::move(runs));
      deliver();
    }
  }

  void deliver() {
    for (; !mail_.empty(); mail_.pop_front()) {
      auto& [stage, delivery] = mail_.front();
      if (stage) {
        stages_[stage].receive(std::move(delivery));
      } else {
        ending_ = ends_.receive(std::move(delivery));
      }
    }
  }

  std::shared_ptr<const Plan> plan_;
  /// The one that the caller is in.
  const ComputePool& usual_;
  RequestFlow ends_;
  Table<SubgraphIndex, StageFlow> stages_;
  Table<SubgraphIndex, std::shared_ptr<ComputePool>> pools_;
  std::deque<std::pair<SubgraphIndex, Delivery>> mail_;
  std::optional<Completion> ending_;
};

class LinearExecutor : public Executor {
 public:
  explicit LinearExecutor(Services services) : services_(std::move(services)) {}

  bool runs_on_caller() const override { return true; }

  void start(Start request) override {
    std::vector<Completion> completions{{request.errand.ticket.request}};
    Completion& completion = completions[0];
    try {
      const std::shared_ptr<StreamState> stream = request.stream;
      const auto turn = stream ? std::unique_lock(stream->mutex) : std::unique_lock<std::mutex>();
      const std::shared_ptr<const Plan> plan = request.errand.job->deployment->shared_plan();
      std::unique_ptr<Walk> walk = idle_walk(plan);
      services_.pool->execute([&] { completion = walk->run(std::move(request)); });
      const std::lock_guard lock(mutex_);
      idle_.emplace(plan.get(), std::move(walk));
    } catch (...) {
      completion.outcome = current_failure();
    }
    services_.end(std::move(completions));
  }

 private:
  std::unique_ptr<Walk> idle_walk(const std::shared_ptr<const Plan>& plan) {
    const std::lock_guard lock(mutex_);
    auto idle = idle_.extract(plan.get());
    return idle ? std::move(idle.mapped()) : std::make_unique<Walk>(plan, services_.pool);
  }

  Services services_;
  std::mutex mutex_;
  std::multimap<const Plan*, std::unique_ptr<Walk>> idle_;
};

}  // namespace

std::unique_ptr<Executor> make_linear_executor(Executor::Services services) {
  return std::make_unique<LinearExecutor>(std::move(services));
}

}  // namespace stagewise
