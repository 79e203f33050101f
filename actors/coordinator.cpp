#include "actors/coordinator.hpp"

#include <algorithm>
#include <caf/actor_system.hpp>

#include "actors/stage.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

/// The running stages of one plan.
struct Crew {
  std::shared_ptr<const Plan> plan;
  Table<SubgraphIndex, caf::actor> stages;
  /// For the global inputs, in the order of the plan's map.
  std::vector<Route> entrances;
  Join results;
};

void add_links(std::vector<Route>& routes, const Crew& crew, std::size_t value,
               const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    route_to(routes, crew.stages[port.subgraph]).links.push_back({value, port.index});
  }
}

class Coordinator : public caf::event_based_actor {
 public:
  Coordinator(caf::actor_config& config, Services* services)
      : event_based_actor(config), services_(*services) {}

  caf::behavior make_behavior() override {
    install_handlers(*this, [this](Failure fault) { break_down(std::move(fault)); });
    return {
        [this](const Submit& submit) { admit(std::move(*submit.contents)); },
        [this](Delivery& delivery) { gather(std::move(delivery)); },
        [this](Failure& fault) { break_down(std::move(fault)); },
        [this](Stop) { quit(); },
    };
  }

  void on_exit() override {
    for (const auto& [plan, crew] : crews_) {
      for (const caf::actor& stage : crew.stages) {
        send(stage, Stop());
      }
    }
    crews_.clear();
  }

 private:
  void admit(Submit::Contents submitted) {
    const Ticket ticket{ledger_.open(std::move(submitted.promise), std::move(submitted.pass))};
    const auto* const refusal = fault_ ? &*fault_ : std::get_if<Failure>(&submitted.request.inputs);
    if (refusal != nullptr) {
      ledger_.close(ticket.request, *refusal);
      return;
    }

    const Errand errand{ticket, std::move(submitted.request.deployment)};
    const Crew& crew = crew_for(errand.deployment->shared_plan());
    std::vector<Value> inputs;
    for (const auto& [name, ports] : crew.plan->inputs) {
      inputs.emplace_back(std::move(std::get<Tensors>(submitted.request.inputs).at(name)));
    }
    for (const Route& route : crew.entrances) {
      send(route.target, route.pick(errand, inputs));
    }
  }

  void gather(Delivery delivery) {
    const auto& [ticket, deployment] = delivery.errand;
    Join& join = crew_for(deployment->shared_plan()).results;
    if (auto results = join.add(ticket, std::move(delivery.arrivals))) {
      ledger_.close(ticket.request, deployment->outcome(std::move(*results)));
    }
  }

  /// An actor has died, so nothing in flight or to come can be relied on to end.
  void break_down(Failure fault) {
    ledger_.close_all(fault);
    fault_ = std::move(fault);
  }

  Crew& crew_for(const std::shared_ptr<const Plan>& plan) {
    auto found = crews_.find(plan.get());
    if (found == crews_.end()) {
      Crew crew{.plan = plan,
                .stages = Table<SubgraphIndex, caf::actor>(plan->subgraphs.size()),
                .results = Join(plan->outputs.size())};
      found = crews_.emplace(plan.get(), std::move(crew)).first;
      start_stages(found->second);
      find_entrances(found->second);
    }
    return found->second;
  }

  /// Last to first, so that each stage is given the mailboxes of its consumers.
  void start_stages(Crew& crew) {
    const Plan& plan = *crew.plan;
    std::vector<SubgraphIndex> order = order_subgraphs(plan);
    std::ranges::reverse(order);
    for (const SubgraphIndex stage : order) {
      StageSetup setup{
          .plan = crew.plan, .subgraph = stage, .coordinator = caf::actor_cast<caf::actor>(this)};
      const std::vector<OutputPort>& outputs = plan.subgraphs[stage].outputs;
      for (std::size_t output = 0; output < outputs.size(); ++output) {
        add_links(setup.routes, crew, output, outputs[output].consumers);
        if (outputs[output].is_result) {
          route_to(setup.routes, setup.coordinator)
              .links.push_back({output, plan.result_position(outputs[output].name)});
        }
      }
      crew.stages[stage] = spawn_stage(system(), services_, std::move(setup));
    }
  }

  static void find_entrances(Crew& crew) {
    const Plan& plan = *crew.plan;
    std::size_t input = 0;
    for (const auto& [name, ports] : plan.inputs) {
      add_links(crew.entrances, crew, input++, ports);
    }
    // A stage without inputs is started by an empty delivery.
    for (const SubgraphIndex stage : plan.subgraphs.indices()) {
      if (plan.subgraphs[stage].inputs.empty()) {
        route_to(crew.entrances, crew.stages[stage]);
      }
    }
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
