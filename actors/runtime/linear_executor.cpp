#include "actors/runtime/executors.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

/// Takes one request at a time through a plan, with a queue in place of the actors' mailboxes.
class Walk {
 public:
  Walk(const std::shared_ptr<const Topology>& topology, const std::shared_ptr<ComputePool>& pool)
      : topology_(*topology), usual_(*pool), ends_(topology, sender()) {
    for (const SubgraphIndex stage : topology_.plan.subgraphs.indices()) {
      const auto find_program = [stage](const Version& version) {
        return static_cast<const LinearVersion&>(version).programs[stage];
      };
      stages_.add({topology_.plan, stage, {}, find_program, sender()});
      pools_.add(ComputePool::of(topology_.plan.subgraphs[stage].scheduling, pool));
    }
  }

  Completion run(Delivery inputs) {
    ends_.start(std::move(inputs));
    // One pass is enough, but for a fan-out, which releases an item in each.
    for (deliver(); !completion_;) {
      for (const SubgraphIndex stage : topology_.order) {
        run_ready(stage);
      }
    }
    return *std::exchange(completion_, std::nullopt);
  }

 private:
  Send sender() {
    return [this](Delivery&& delivery) { mail_.push_back(std::move(delivery)); };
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
      Delivery& delivery = mail_.front();
      if (const SubgraphIndex stage = delivery.to) {
        stages_[stage].receive(std::move(delivery));
      } else {
        completion_ = ends_.receive(std::move(delivery));
      }
    }
  }

  /// `ends_` keeps it.
  const Topology& topology_;
  /// The one that the caller is in.
  const ComputePool& usual_;
  RequestFlow ends_;
  Table<SubgraphIndex, StageFlow> stages_;
  Table<SubgraphIndex, std::shared_ptr<ComputePool>> pools_;
  std::deque<Delivery> mail_;
  std::optional<Completion> completion_;
};

class LinearExecutor : public Executor {
 public:
  explicit LinearExecutor(Services services) : services_(std::move(services)) {}

  std::shared_ptr<const Version> install(std::shared_ptr<const Topology> topology,
                                         Programs programs) override {
    keep(*topology, idle_walk(topology));  // It starts the threads of stages with their own cores.
    return std::make_shared<LinearVersion>(Version{0, std::move(topology)}, std::move(programs));
  }

  bool runs_on_caller() const override { return true; }

  void start(Delivery inputs) override {
    std::vector<Completion> completions{{inputs.ticket.number}};
    Completion& completion = completions[0];
    try {
      const std::shared_ptr<const Request> request = inputs.ticket.request;
      const auto turn =
          request->state ? std::unique_lock(request->state->mutex) : std::unique_lock<std::mutex>();
      std::unique_ptr<Walk> walk = idle_walk(request->version->topology);
      services_.pool->execute([&] { completion = walk->run(std::move(inputs)); });
      keep(request->topology(), std::move(walk));
    } catch (...) {
      completion.outcome = current_failure();
    }
    services_.end(std::move(completions));
  }

 private:
  std::unique_ptr<Walk> idle_walk(const std::shared_ptr<const Topology>& topology) {
    const std::lock_guard lock(mutex_);
    auto idle = idle_.extract(topology.get());
    return idle ? std::move(idle.mapped()) : std::make_unique<Walk>(topology, services_.pool);
  }

  void keep(const Topology& topology, std::unique_ptr<Walk> walk) {
    const std::lock_guard lock(mutex_);
    idle_.emplace(&topology, std::move(walk));
  }

  Services services_;
  std::mutex mutex_;
  std::multimap<const Topology*, std::unique_ptr<Walk>> idle_;
};

}  // namespace

std::unique_ptr<Executor> make_linear_executor(Executor::Services services) {
  return std::make_unique<LinearExecutor>(std::move(services));
}

}  // namespace stagewise
