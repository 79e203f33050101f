#include "actors/executor.hpp"
#include "actors/stage_flow.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

/// One request, with a queue in place of the actors' mailboxes.
class Walk {
 public:
  explicit Walk(const Plan& plan) : plan_(plan), ends_(plan, sender()) {
    for (const SubgraphIndex stage : plan.subgraphs.indices()) {
      stages_.add({plan, stage, 1, sender()});
    }
  }

  /// Takes the inputs out of `request`.
  Outcome run(Request& request, const RunContext& context) {
    ends_.start({{}, request.deployment}, std::get<Tensors>(std::move(request.inputs)),
                request.stream);
    const std::vector<SubgraphIndex> order = order_subgraphs(plan_);
    // One pass is enough, but for a fan-out, which releases an item in each.
    for (deliver(); !outcome_;) {
      for (const SubgraphIndex stage : order) {
        while (const auto ready = stages_[stage].next_run()) {
          stages_[stage].finish(ready->errand,
                                request.deployment->run(stage, ready->inputs, context));
          deliver();
        }
      }
    }
    return std::move(*outcome_);
  }

 private:
  Send sender() {
    return [this](SubgraphIndex stage, Delivery delivery) {
      mail_.emplace_back(stage, std::move(delivery));
    };
  }

  void deliver() {
    for (; !mail_.empty(); mail_.pop_front()) {
      auto& [stage, delivery] = mail_.front();
      if (stage) {
        stages_[stage].receive(std::move(delivery));
      } else {
        outcome_ = ends_.receive(std::move(delivery));
      }
    }
  }

  const Plan& plan_;
  RequestFlow ends_;
  Table<SubgraphIndex, StageFlow> stages_;
  std::deque<std::pair<SubgraphIndex, Delivery>> mail_;
  std::optional<Outcome> outcome_;
};

class LinearExecutor : public Executor {
 public:
  explicit LinearExecutor(std::shared_ptr<ComputePool> pool) : pool_(std::move(pool)) {}

  std::future<Tensors> submit(Request request) override {
    std::promise<Tensors> promise;
    if (const auto* const refusal = std::get_if<Failure>(&request.inputs)) {
      fulfil(promise, *refusal);
    } else {
      const auto turn =
          request.stream ? std::unique_lock(request.stream->mutex) : std::unique_lock<std::mutex>();
      pool_->execute(
          [&] { fulfil(promise, Walk(request.deployment->plan()).run(request, *pool_)); });
    }
    return promise.get_future();
  }

 private:
  std::shared_ptr<ComputePool> pool_;
};

}  // namespace

std::unique_ptr<Executor> make_linear_executor(std::shared_ptr<ComputePool> pool) {
  return std::make_unique<LinearExecutor>(std::move(pool));
}

}  // namespace stagewise
