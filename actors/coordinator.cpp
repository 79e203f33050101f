#include "actors/coordinator.hpp"

#include <caf/actor_system.hpp>

#include "actors/stage.hpp"

namespace stagewise {
namespace {

/// The running stages of one plan.
struct Crew {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const Directory> directory;
  RequestFlow flow;
};

class Coordinator : public caf::event_based_actor {
 public:
  Coordinator(caf::actor_config& config, Services* services)
      : event_based_actor(config), services_(*services) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, [this](Failure fault) { break_down(std::move(fault)); });
    return {
        [this](const Submit& submit) { admit(std::move(*submit.contents)); },
        [this](Delivery& delivery) { collect(std::move(delivery)); },
        [this](Failure& fault) { break_down(std::move(fault)); },
        [this](Stop) { quit(); },
    };
  }

  void on_exit() override {
    for (const auto& [plan, crew] : crews_) {
      for (const caf::actor& stage : crew.directory->stages) {
        send(stage, Stop());
      }
    }
    crews_.clear();
  }

 private:
  void admit(Submit::Contents submitted) {
    Request& request = submitted.request;
    const Ticket ticket{ledger_.open(std::move(submitted.promise), std::move(submitted.pass))};
    if (const auto* const refusal = fault_ ? &*fault_ : std::get_if<Failure>(&request.inputs)) {
      ledger_.close(ticket.request, *refusal);
      return;
    }
    flow_of(*request.deployment)
        .start({ticket, request.deployment}, std::get<Tensors>(std::move(request.inputs)),
               request.stream);
  }

  void collect(Delivery delivery) {
    const std::uint64_t request = delivery.errand.ticket.request;
    RequestFlow& flow = flow_of(*delivery.errand.deployment);
    if (std::optional<Outcome> outcome = flow.receive(std::move(delivery))) {
      ledger_.close(request, std::move(*outcome));
    }
  }

  /// An actor has died, so nothing in flight or to come can be relied on to end.
  void break_down(Failure fault) {
    ledger_.close_all(fault);
    fault_ = std::move(fault);
  }

  RequestFlow& flow_of(const Deployment& deployment) {
    const Plan& plan = deployment.plan();
    if (!crews_.contains(&plan)) {
      const auto directory = std::make_shared<Directory>();
      directory->coordinator = caf::actor_cast<caf::actor>(this);
      const auto to_stage = [this, directory](SubgraphIndex stage, Delivery delivery) {
        send(directory->stages[stage], std::move(delivery));
      };
      crews_.emplace(&plan, Crew{deployment.shared_plan(), directory, {plan, to_stage}});
      for (const SubgraphIndex stage : plan.subgraphs.indices()) {
        directory->stages.add(spawn_stage(system(), services_, plan, stage, directory));
      }
    }
    return crews_.at(&plan).flow;
  }

  Services& services_;
  Ledger ledger_;
  std::map<const Plan*, Crew> crews_;
  std::optional<Failure> fault_;
};

}  // namespace

caf::actor spawn_coordinator(caf::actor_system& system, Services& services) {
  return system.spawn<Coordinator>(&services);
}

}  // namespace stagewise
