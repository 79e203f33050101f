#include "actors/coordinator.hpp"

#include <caf/actor_system.hpp>

#include "actors/stage.hpp"

namespace stagewise {
namespace {

/// The running stages of one plan.
struct Crew {
  std::shared_ptr<const Directory> directory;
  RequestFlow flow;
};

class Coordinator : public caf::event_based_actor {
 public:
  Coordinator(caf::actor_config& config, Surroundings* surroundings)
      : event_based_actor(config), surroundings_(*surroundings) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, surroundings_.services);
    return {
        [this](Start& request) {
          RequestFlow& flow = flow_of(*request.errand.job->deployment);
          flow.start(std::move(request));
        },
        [this](Delivery& delivery) { collect(std::move(delivery)); },
        [this](Sweep) { sweep(); },
        [this](Stop) { quit(); },
    };
  }

  void on_exit() override {
    tell_stages(Stop());
    crews_.clear();
  }

 private:
  void collect(Delivery delivery) {
    RequestFlow& flow = flow_of(*delivery.errand.job->deployment);
    if (std::optional<Ending> ending = flow.receive(std::move(delivery))) {
      surroundings_.services.end(std::move(*ending));
    }
  }

  void sweep() {
    surroundings_.is_sweep_due = false;
    for (auto& [plan, crew] : crews_) {
      crew.flow.sweep();
    }
    tell_stages(Sweep());
  }

  template <typename Message>
  void tell_stages(Message message) {
    for (const auto& [plan, crew] : crews_) {
      for (const caf::actor& stage : crew.directory->stages) {
        send(stage, message);
      }
    }
  }

  RequestFlow& flow_of(const Deployment& deployment) {
    const Plan& plan = deployment.plan();
    if (!crews_.contains(&plan)) {
      const auto directory = std::make_shared<Directory>();
      directory->coordinator = caf::actor_cast<caf::actor>(this);
      const auto to_stage = [this, directory](SubgraphIndex stage, Delivery delivery) {
        send(directory->stages[stage], std::move(delivery));
      };
      crews_.emplace(&plan, Crew{directory, {plan, to_stage}});
      surroundings_.plans.push_back(deployment.shared_plan());
      for (const SubgraphIndex stage : plan.subgraphs.indices()) {
        surroundings_.pools.push_back(
            ComputePool::of(plan.subgraphs[stage].scheduling, surroundings_.services.pool));
        directory->pools.add(surroundings_.pools.back().get());
        directory->stages.add(spawn_stage(system(), surroundings_, plan, stage, directory));
      }
    }
    return crews_.at(&plan).flow;
  }

  Surroundings& surroundings_;
  std::map<const Plan*, Crew> crews_;
};

}  // namespace

caf::actor spawn_coordinator(caf::actor_system& system, Surroundings& surroundings) {
  return system.spawn<Coordinator>(&surroundings);
}

}  // namespace stagewise
