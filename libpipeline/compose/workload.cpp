#include "libpipeline/compose/workload.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

void check_outputs(const Signature& signature, const RequestOptions& asked) {
  const auto output_called = [&](const std::string& name) {
    const TensorInfo* const output = find_named(signature.outputs, name);
    if (output == nullptr) {
      fail("unknown output {}; the outputs are {}", quote(name), quote_names(signature.outputs));
    }
    return output;
  };
  std::ranges::for_each(asked.outputs, output_called);
  for (const auto& [name, buffer] : asked.into) {
    const TensorInfo& output = *output_called(name);
    if (output.is_sequence) {
      fail("output {} is a sequence, which cannot have a buffer", quote(name));
    }
    if (!asked.outputs.empty() && std::ranges::count(asked.outputs, name) == 0) {
      fail("output {} has a buffer, but is not among those asked for", quote(name));
    }
    require_fit(buffer, output, "the buffer for output");
  }
}

}  // namespace

Workload::Workload(const Workload& other)
    : signature_(other.signature_), parameters_(other.parameters_) {
  const std::shared_ptr<const Topology> current = other.deployment();
  deploy(std::make_shared<const Topology>(CompiledPlan{current->plan(), current->programs()}));
}

std::shared_ptr<const Topology> Workload::deployment() const {
  const std::lock_guard lock(mutex_);
  return deployment_;
}

void Workload::deploy(std::shared_ptr<const Topology> deployment) {
  const std::lock_guard lock(mutex_);
  deployment_.swap(deployment);  // The old weights are freed outside the lock.
}

Submission Workload::make_request(Tensors inputs, const RequestOptions& asked) {
  const auto job = std::make_shared<Request>();
  try {
    for (const TensorInfo& input : signature_.inputs) {
      if (input.is_optional && !inputs[input.name]) {
        inputs[input.name] = absent_optional(input.type);
      }
    }
    signature_.check(inputs);
    check_outputs(signature_, asked);
    job->binding.buffers = asked.into;
    job->binding.require_apart_from(inputs);
    job->deployment = route(inputs);
    if (!asked.outputs.empty()) {
      job->selection = select(*job->deployment, asked.outputs, asked.stream != nullptr);
    }
    return {job, std::move(inputs)};
  } catch (...) {
    return {job, current_failure()};
  }
}

}  // namespace stagewise
