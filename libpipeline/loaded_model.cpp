#include "libpipeline/loaded_model.hpp"

#include "graph/error.hpp"
#include "graph/passes/passes.hpp"

namespace stagewise {
namespace {

std::vector<TensorInfo> describe_all(const Graph& graph,
                                     const std::vector<OperandIndex>& operands) {
  std::vector<TensorInfo> entries;
  entries.reserve(operands.size());
  for (const OperandIndex operand : operands) {
    entries.push_back(
        {graph.names[operand], graph.facts[operand].type, graph.facts[operand].shape});
  }
  return entries;
}

}  // namespace

LoadedModel::LoadedModel(Model model, std::shared_ptr<const Backend> backend, CutOptions cuts)
    : backend_(std::move(backend)), cuts_(std::move(cuts)) {
  Graph& graph = model.graph;
  if (!model.optional_inputs.empty()) {
    overridable_graph_ = graph;
  }
  for (const auto& [operand, declared] : model.optional_inputs) {
    const std::string& name = graph.names[operand];
    if (defaults_.emplace(name, graph.facts[operand].value).second) {
      signature_.optional_inputs.push_back({name, declared.type, declared.shape});
      overridable_graph_.facts[operand] = declared;
      overridable_graph_.inputs.push_back(operand);
    }
  }

  simplify(graph);
  signature_.inputs = describe_all(graph, graph.inputs);
  signature_.outputs = describe_all(graph, graph.outputs);
  with_defaults_ = deploy(std::move(graph));
}

std::shared_ptr<const Deployment> LoadedModel::deploy(Graph simplified) const {
  // In two statements, so that the whole graph has let go of the weights before they are packed.
  Partition partition = make_plan(std::move(simplified), *backend_, cuts_);
  return std::make_shared<const Deployment>(compile(std::move(partition), *backend_));
}

Request LoadedModel::make_request(Tensors inputs) {
  try {
    signature_.check(inputs);
    if (inputs.size() > signature_.inputs.size()) {
      return make_overriding_request(std::move(inputs));
    }
    return {with_defaults_, std::move(inputs)};
  } catch (...) {
    return {with_defaults_, Failure{current_error_message()}};
  }
}

Request LoadedModel::make_overriding_request(Tensors inputs) {
  inputs.insert(defaults_.begin(), defaults_.end());
  const std::lock_guard lock(mutex_);
  if (!overridable_) {
    Graph graph = overridable_graph_;
    simplify(graph);
    overridable_ = deploy(std::move(graph));
  }
  return {overridable_, std::move(inputs)};
}

}  // namespace stagewise
