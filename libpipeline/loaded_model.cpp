#include "libpipeline/loaded_model.hpp"

#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

std::shared_ptr<const Deployment> deployed(Graph simplified, const Backend& backend,
                                           const CutOptions& cuts) {
  // In two statements, so that the whole graph has let go of the weights before they are packed.
  Partition partition = make_plan(std::move(simplified), backend, cuts);
  return std::make_shared<const Deployment>(compile(std::move(partition), backend));
}

}  // namespace

LoadedModel::LoadedModel(Model model, std::shared_ptr<const Backend> backend,
                         const CutOptions& cuts)
    : overridable_(std::make_shared<Overridable>()) {
  overridable_->backend = std::move(backend);
  overridable_->cuts = cuts;
  Graph& graph = model.graph;
  if (!model.optional_inputs.empty()) {
    overridable_->graph = graph;
  }
  for (const OptionalInput& input : model.optional_inputs) {
    overridable_->defaults[graph.names[input.operand]] = graph.facts[input.operand].value;
    input.make_required(overridable_->graph);
  }
  signature_ = simplify_for_signature(model);
  deploy(deployed(std::move(graph), *overridable_->backend, cuts));
}

std::unique_ptr<Workload> LoadedModel::clone() const {
  return std::make_unique<LoadedModel>(*this);
}

Request LoadedModel::route(Tensors inputs) {
  if (inputs.size() == signature_.inputs.size()) {
    return {deployment(), std::move(inputs)};
  }
  Overridable& shared = *overridable_;
  inputs.insert(shared.defaults.begin(), shared.defaults.end());
  const std::lock_guard lock(shared.mutex);
  if (!shared.deployment) {
    Graph graph = shared.graph;
    simplify(graph);
    shared.deployment = deployed(std::move(graph), *shared.backend, shared.cuts);
  }
  return {shared.deployment, std::move(inputs)};
}

}  // namespace stagewise
