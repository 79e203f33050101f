#include "actors/runtime/coordinator.hpp"

namespace stagewise {

Coordinator::Coordinator(Executor::Services services, const Supervise& supervise)
    : Actor(make_strand()),
      services_(std::move(services)),
      host_({strand(), services_.pool, services_.budget,
             [this](const std::string& fault) { on_fault(fault); }}),
      supervision_(supervise ? supervise(*this) : nullptr) {
  host_.router().coordinator = this;
}

void Coordinator::install(const Version& version, Programs programs) {
  supervision_ ? supervision_->install(version, std::move(programs))
               : host_.install(version, programs);
}

void Coordinator::uninstall(std::uint32_t version) {
  supervision_ ? supervision_->uninstall(version) : host_.uninstall(version);
}

void Coordinator::launch(Delivery inputs) {
  RequestFlow& flow = flow_of(inputs);
  flow.start(std::move(inputs));
}

void Coordinator::sweep() {
  if (supervision_) {
    supervision_->sweep();
  }
  for (auto& [topology, flow] : flows_) {
    flow.sweep();
  }
  host_.sweep();
}

void Coordinator::restart(std::uint32_t attempt) {
  flows_.clear();
  host_.restart(attempt);
}

void Coordinator::receive(Delivery&& delivery) {
  if (delivery.kind == Delivery::Kind::Inputs) {
    supervision_ ? supervision_->add(std::move(delivery)) : launch(std::move(delivery));
  } else if (!supervision_ || supervision_->accept(delivery)) {
    RequestFlow& flow = flow_of(delivery);
    if (std::optional<Completion> completion = flow.receive(std::move(delivery))) {
      supervision_ ? supervision_->forget(completion->number) : void();
      end(std::move(*completion));
    }
  }
}

void Coordinator::settle() {
  if (supervision_) {
    supervision_->settle();
  }
  if (!completions_.empty()) {
    services_.end(std::exchange(completions_, {}));
  }
}

void Coordinator::on_fault(const std::string& fault) {
  const std::string message = "the pipeline has stopped: " + fault;
  if (supervision_) {
    supervision_->break_down(message);
  }
  services_.break_down(runtime_failure(message));
}

RequestFlow& Coordinator::flow_of(const Delivery& delivery) {
  const std::shared_ptr<const Topology>& topology = delivery.ticket.request->version->topology;
  const auto send = [this](Delivery&& next) { host_.router().send(std::move(next)); };
  return flows_.try_emplace(topology.get(), topology, send).first->second;
}

}  // namespace stagewise
