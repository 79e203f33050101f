#include <algorithm>

#include "graph/onnx/reader.hpp"
#include "graph/passes/passes.hpp"
#include "graph/plan/placement.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/compose/definition.hpp"
#include "libpipeline/options.hpp"

namespace stagewise {
namespace {

Signature signature_of(Model copy, const Backend& backend) {
  Signature signature = simplify_for_signature(copy);
  require_support(copy.graph, backend);
  return signature;
}

class ModelDefinition : public Definition {
 public:
  ModelDefinition(Model model, std::shared_ptr<const Backend> backend, CutOptions cuts)
      : Definition(signature_of(model, *backend)),
        model_(std::move(model)),
        backend_(std::move(backend)),
        cuts_(std::move(cuts)) {}

  std::vector<TensorInfo> weights() const override {
    std::vector<TensorInfo> entries;
    for (const OperandIndex operand : model_.graph.names.indices()) {
      if (const Tensor* const value = model_.graph.constant(operand)) {
        entries.push_back({model_.graph.names[operand], value->type(), value->shape()});
      }
    }
    return entries;
  }

  CompiledPlan compile(const Demand& demand) const override {
    Graph graph = model_.graph;
    for (const OperandIndex operand : graph.names.indices()) {
      if (const auto found = demand.weights.find(graph.names[operand]);
          found != demand.weights.end()) {
        graph.facts[operand] = Fact::of(found->second);
      }
    }
    for (const OptionalInput& input : model_.optional_inputs) {
      if (std::ranges::count(demand.inputs, graph.names[input.operand]) > 0) {
        input.make_required(graph);
      }
    }
    std::erase_if(graph.outputs, [&](OperandIndex output) {
      return !demand.outputs.contains(graph.names[output]);
    });
    simplify(graph);
    Partition partition = make_plan(std::move(graph), *backend_, cuts_);
    return stagewise::compile(std::move(partition), *backend_);
  }

 private:
  Model model_;
  std::shared_ptr<const Backend> backend_;
  CutOptions cuts_;
};

}  // namespace

std::shared_ptr<const Definition> define_model(Model model, const ModelOptions& options) {
  return std::make_shared<ModelDefinition>(std::move(model), make_cpu_backend(),
                                           cut_options(options.stages, options.cuts));
}

}  // namespace stagewise
