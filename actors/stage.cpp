#include "actors/stage.hpp"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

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
  Stage(caf::actor_config& config, Services* services, StageSetup setup)
      : event_based_actor(config),
        services_(*services),
        setup_(std::move(setup)),
        join_(subgraph().inputs.size()) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, [this](Failure fault) { send(setup_.coordinator, std::move(fault)); });
    return {
        [this](Delivery& delivery) { collect(std::move(delivery)); },
        [this](const Computed& computed) { forward(computed); },
        [this](Stop) { quit(); },
    };
  }

  /// The coordinator holds this actor's handle, so keeping its handle would keep both alive.
  void on_exit() override { setup_ = {}; }

 private:
  struct Ready {
    Errand errand;
    std::vector<Value> inputs;
  };

  const Subgraph& subgraph() const { return setup_.plan->subgraphs[setup_.subgraph]; }

  void collect(Delivery delivery) {
    const Ticket& ticket = delivery.errand.ticket;
    if (auto inputs = join_.add(ticket, std::move(delivery.arrivals))) {
      ready_.emplace(ticket, Ready{delivery.errand, std::move(*inputs)});
      start_ready();
    }
  }

  void start_ready() {
    const std::size_t limit = subgraph().concurrency;
    for (; !ready_.empty() && (limit == 0 || running_ < limit); ++running_) {
      start(std::move(ready_.extract(ready_.begin()).mapped()));
    }
  }

  void start(Ready ready) {
    const auto task = std::make_shared<Task>(Task{.pass = services_.tasks.enter(),
                                                  .stage = caf::actor_cast<caf::actor>(this),
                                                  .inputs = std::move(ready.inputs),
                                                  .computed = {std::move(ready.errand)}});
    ComputePool& pool = *services_.pool;
    const auto run = [task, index = setup_.subgraph, &pool] {
      const Deployment& deployment = *task->computed.errand.deployment;
      task->computed.outputs = deployment.run(index, std::exchange(task->inputs, {}), pool);
    };
    pool.enqueue(run, [task] { caf::anon_send(task->stage, std::move(task->computed)); });
  }

  void forward(const Computed& computed) {
    for (const Route& route : setup_.routes) {
      send(route.target, route.pick(computed.errand, computed.outputs));
    }
    --running_;
    start_ready();
  }

  Services& services_;
  StageSetup setup_;
  Join join_;
  /// Those that wait for their turn, oldest first.
  std::map<Ticket, Ready> ready_;
  std::size_t running_ = 0;
};

}  // namespace

caf::actor spawn_stage(caf::actor_system& system, Services& services, StageSetup setup) {
  return system.spawn<Stage>(&services, std::move(setup));
}

}  // namespace stagewise
