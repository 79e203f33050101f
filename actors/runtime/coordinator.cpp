#include "actors/runtime/coordinator.hpp"

#include <caf/actor_system.hpp>

#include "actors/runtime/stage.hpp"

namespace stagewise {
namespace {

/// The running stages of one plan.
struct Crew {
  explicit Crew(const Plan& plan) : flow(plan, outbox.sender()) {}

  std::shared_ptr<Directory> directory = std::make_shared<Directory>();
  Outbox outbox;
  RequestFlow flow;
};

class Coordinator : public caf::event_based_actor {
 public:
  Coordinator(caf::actor_config& config, Surroundings* surroundings)
      : event_based_actor(config), surroundings_(*surroundings) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, surroundings_.services);
    return {
        [this](Admitted) { start_all(); },
        [this](Mail& mail) { collect(mail); },
        [this](Sweep) { sweep(); },
        [this](Stop) { quit(); },
    };
  }

  void on_exit() override {
    tell_stages(Stop());
    crews_.clear();
  }

 private:
  void start_all() {
    std::unique_lock lock(surroundings_.starts_mutex);
    std::vector<Start> starts = std::exchange(surroundings_.starts, {});
    lock.unlock();
    for (Start& request : starts) {
      RequestFlow& flow = flow_of(*request.errand.job->deployment);
      flow.start(std::move(request));
    }
    flush();
  }

  void collect(Mail& mail) {
    std::vector<Completion> completions;
    for (Delivery& delivery : mail.deliveries) {
      RequestFlow& flow = flow_of(*delivery.errand.job->deployment);
      if (std::optional<Completion> ending = flow.receive(std::move(delivery))) {
        completions.push_back(std::move(*ending));
      }
    }
    flush();
    if (!completions.empty()) {
      surroundings_.services.end(std::move(completions));
    }
  }

  void flush() {
    for (auto& [plan, crew] : crews_) {
      crew.outbox.flush(*this, *crew.directory);
    }
  }

  void sweep() {
    surroundings_.is_sweep_due = false;
    for (auto& [plan, crew] : crews_) {
      crew.flow.sweep();
    }
    flush();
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

  RequestFlow& flow_of(const Topology& deployment) {
    const Plan& plan = deployment.plan();
    const auto [entry, is_new] = crews_.try_emplace(&plan, plan);
    if (is_new) {
      const std::shared_ptr<Directory>& directory = entry->second.directory;
      directory->coordinator = caf::actor_cast<caf::actor>(this);
      surroundings_.plans.push_back(deployment.shared_plan());
      for (const SubgraphIndex stage : plan.subgraphs.indices()) {
        surroundings_.pools.push_back(
            ComputePool::of(plan.subgraphs[stage].scheduling, surroundings_.services.pool));
        directory->stages.add(spawn_stage(system(), surroundings_, plan, stage,
                                          *surroundings_.pools.back(), directory));
      }
    }
    return entry->second.flow;
  }

  Surroundings& surroundings_;
  std::map<const Plan*, Crew> crews_;
};

}  // namespace

caf::actor spawn_coordinator(caf::actor_system& system, Surroundings& surroundings) {
  return system.spawn<Coordinator>(&surroundings);
}

}  // namespace stagewise
