#include "actors/stage.hpp"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

#include "actors/stage_flow.hpp"

namespace stagewise {
namespace {

/// One run of a stage's program. It touches nothing of the actor's.
struct Task {
  Gate::Pass pass;  // First, so that it is given up last.
  caf::actor stage;
  std::vector<Value> inputs;
  Computed computed;
};

class Stage : public caf::event_based_actor {
 public:
  Stage(caf::actor_config& config, Services* services, const Plan* plan, SubgraphIndex index,
        std::shared_ptr<const Directory> directory)
      : event_based_actor(config),
        services_(*services),
        index_(index),
        directory_(std::move(directory)),
        flow_(*plan, index, services->item_window, [this](SubgraphIndex stage, Delivery delivery) {
          send(directory_->find(stage), std::move(delivery));
        }) {}

  caf::behavior make_behavior() override {
    install_handlers(*this,
                     [this](Failure fault) { send(directory_->coordinator, std::move(fault)); });
    return {
        [this](Delivery& delivery) {
          flow_.receive(std::move(delivery));
          start_ready();
        },
        [this](Computed& computed) {
          flow_.finish(computed.errand, std::move(computed.outputs));
          start_ready();
        },
        [this](Stop) { quit(); },
    };
  }

  /// The directory holds this actor's handle, so keeping it would keep both alive.
  void on_exit() override { directory_.reset(); }

 private:
  void start_ready() {
    while (std::optional<StageFlow::Run> ready = flow_.next_run()) {
      const auto task = std::make_shared<Task>(Task{.pass = services_.tasks.enter(),
                                                    .stage = caf::actor_cast<caf::actor>(this),
                                                    .inputs = std::move(ready->inputs),
                                                    .computed = {std::move(ready->errand)}});
      ComputePool& pool = *services_.pool;
      const auto run = [task, index = index_, &pool] {
        const Deployment& deployment = *task->computed.errand.deployment;
        task->computed.outputs = deployment.run(index, std::exchange(task->inputs, {}), pool);
      };
      pool.enqueue(run, [task] { caf::anon_send(task->stage, std::move(task->computed)); });
    }
  }

  Services& services_;
  SubgraphIndex index_;
  std::shared_ptr<const Directory> directory_;
  StageFlow flow_;
};

}  // namespace

caf::actor spawn_stage(caf::actor_system& system, Services& services, const Plan& plan,
                       SubgraphIndex stage, std::shared_ptr<const Directory> directory) {
  return system.spawn<Stage>(&services, &plan, stage, std::move(directory));
}

}  // namespace stagewise
