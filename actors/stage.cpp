#include "actors/stage.hpp"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

namespace stagewise {
namespace {

/// One run of a stage's program. It touches nothing of the actor's.
struct Task {
  Gate::Pass pass;  // First, so that it is given up last.
  caf::actor stage;
  std::shared_ptr<const Deployment> deployment;
  std::vector<Value> inputs;
  Computed computed;
};

class Stage : public caf::event_based_actor {
 public:
  Stage(caf::actor_config& config, Services* services, StageSetup setup)
      : event_based_actor(config),
        services_(*services),
        setup_(std::move(setup)),
        join_(setup_.deployment->plan().subgraphs[setup_.subgraph].inputs.size()) {}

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
  void collect(Delivery delivery) {
    if (auto inputs = join_.add(delivery.ticket, std::move(delivery.arrivals))) {
      start(std::move(delivery.ticket), std::move(*inputs));
    }
  }

  void start(Ticket ticket, std::vector<Value> inputs) {
    const auto task = std::make_shared<Task>(Task{.pass = services_.tasks.enter(),
                                                  .stage = caf::actor_cast<caf::actor>(this),
                                                  .deployment = setup_.deployment,
                                                  .inputs = std::move(inputs),
                                                  .computed = {std::move(ticket)}});
    ComputePool& pool = *services_.pool;
    const auto run = [task, subgraph = setup_.subgraph, &pool] {
      task->computed.outputs =
          task->deployment->run(subgraph, std::exchange(task->inputs, {}), pool);
    };
    pool.enqueue(run, [task] { caf::anon_send(task->stage, std::move(task->computed)); });
  }

  void forward(const Computed& computed) {
    for (const Route& route : setup_.routes) {
      send(route.target, route.pick(computed.ticket, computed.outputs));
    }
  }

  Services& services_;
  StageSetup setup_;
  Join join_;
};

}  // namespace

caf::actor spawn_stage(caf::actor_system& system, Services& services, StageSetup setup) {
  return system.spawn<Stage>(&services, std::move(setup));
}

}  // namespace stagewise
