#include "libpipeline/workload.hpp"

#include "graph/error.hpp"

namespace stagewise {

Workload::Workload(const Workload& other)
    : signature_(other.signature_), parameters_(other.parameters_) {
  const std::shared_ptr<const Deployment> current = other.deployment();
  deploy(std::make_shared<const Deployment>(CompiledPlan{current->plan(), current->programs()}));
}

std::shared_ptr<const Deployment> Workload::deployment() const {
  const std::lock_guard lock(mutex_);
  return deployment_;
}

void Workload::deploy(std::shared_ptr<const Deployment> deployment) {
  const std::lock_guard lock(mutex_);
  deployment_.swap(deployment);  // The old weights are freed outside the lock.
}

Request Workload::make_request(Tensors inputs) {
  try {
    signature_.check(inputs);
    return route(std::move(inputs));
  } catch (...) {
    return {deployment(), Failure{current_error_message()}};
  }
}

}  // namespace stagewise
