#include "actors/deployment.hpp"

#include "graph/error.hpp"

namespace stagewise {
namespace {

const Failure* first_failure(const std::vector<Value>& values) {
  for (const Value& value : values) {
    if (const auto* const failure = std::get_if<Failure>(&value)) {
      return failure;
    }
  }
  return nullptr;
}

}  // namespace

Deployment::Deployment(CompiledPlan compiled)
    : compiled_(std::move(compiled)), counters_(compiled_.programs.size()) {}

std::vector<Value> Deployment::run(SubgraphIndex stage, const std::vector<Value>& inputs,
                                   const RunContext& context) const {
  const std::size_t ports = plan().subgraphs[stage].outputs.size();
  std::vector<Value> outputs;
  if (const Failure* const failure = first_failure(inputs)) {
    outputs.assign(ports, *failure);
    return outputs;
  }
  const auto start = std::chrono::steady_clock::now();
  try {
    outputs = compiled_.programs[stage]->run(inputs, context);
    if (outputs.size() != ports) {
      fail("the backend gave {} values for {} output ports", outputs.size(), ports);
    }
  } catch (...) {
    outputs.assign(ports, Failure{stage_context(stage) + current_error_message()});
  }
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
  counters_[stage].nanoseconds += time.count();
  ++counters_[stage].runs;
  return outputs;
}

Outcome Deployment::outcome(std::vector<Value> results) const {
  if (const Failure* const failure = first_failure(results)) {
    return *failure;
  }
  Tensors named;
  auto next = results.begin();
  for (const auto& [name, port] : plan().outputs) {
    named.emplace(name, std::get<Tensor>(std::move(*next++)));
  }
  return named;
}

std::uint64_t Deployment::runs(SubgraphIndex stage) const {
  return counters_[stage].runs;
}

std::chrono::nanoseconds Deployment::busy_time(SubgraphIndex stage) const {
  return std::chrono::nanoseconds(counters_[stage].nanoseconds);
}

}  // namespace stagewise
