#include "actors/runtime/stage_host.hpp"

namespace stagewise {

void Router::send(Delivery&& delivery) const {
  if (delivery.ticket.attempt == attempt && !(forward && forward(delivery))) {
    const Topology* const topology = &delivery.ticket.request->topology();
    const Actor& receiver = delivery.to ? *stages.at(topology)[delivery.to] : *coordinator;
    receiver.send(std::move(delivery));
  }
}

void StageHost::install(const Version& version, const Programs& programs) {
  auto& stages = router_.stages.try_emplace(version.topology.get(), programs.size()).first->second;
  const auto send = [this](Delivery&& delivery) { router_.send(std::move(delivery)); };
  for (const SubgraphIndex index : programs.indices()) {
    if (!programs[index]) {
      continue;
    }
    if (!stages[index]) {
      stages[index] = std::make_unique<Stage>(environment_, version.topology, index, send);
    }
    stages[index]->install(version.number, programs[index]);
  }
}

void StageHost::uninstall(std::uint32_t version) {
  for_each_stage([version](Stage& stage) { stage.uninstall(version); });
}

void StageHost::sweep() {
  for_each_stage(&Stage::sweep);
}

void StageHost::restart(std::uint32_t attempt) {
  router_.attempt = attempt;
  for_each_stage(&Stage::reset);
}

void StageHost::for_each_stage(const std::function<void(Stage&)>& tell) {
  for (const auto& [topology, stages] : router_.stages) {
    for (const std::unique_ptr<Stage>& stage : stages) {
      stage ? tell(*stage) : void();
    }
  }
}

}  // namespace stagewise
