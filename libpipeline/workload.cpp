#include "libpipeline/workload.hpp"

#include "graph/error.hpp"
#include "graph/tensor.hpp"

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

Request Workload::make_request(Tensors inputs, const std::vector<std::string>& outputs,
                               bool keeps_state) {
  const auto job = std::make_shared<Job>();
  try {
    for (const TensorInfo& input : signature_.inputs) {
      if (input.is_optional && !inputs[input.name]) {
        inputs[input.name] = absent_optional(input.type);
      }
    }
    signature_.check(inputs);
    for (const std::string& name : outputs) {
      if (find_named(signature_.outputs, name) == nullptr) {
        fail("unknown output {}; the outputs are {}", quote(name), quote_names(signature_.outputs));
      }
    }
    job->deployment = route(inputs);
    if (!outputs.empty()) {
      job->selection = select(*job->deployment, outputs, keeps_state);
    }
    return {job, std::move(inputs)};
  } catch (...) {
    return {job, Failure{current_error_message()}};
  }
}

}  // namespace stagewise
