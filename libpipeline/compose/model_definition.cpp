#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/partition/placement.hpp"
#include "libpipeline/backends/plain/plain_backend.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/compose/replacement.hpp"
#include "libpipeline/compose/scheduling.hpp"
#include "libpipeline/remote/shipping.hpp"

namespace stagewise {
namespace {

/// An operator that we lack needs a backend among the module's own, since only that tells its type.
Signature signature_of(Model copy, const CutOptions& cuts, const StandIns& stand_ins) {
  Backends backends = backends_for(cuts, true);
  backends.push_back(make_stand_in_backend(stand_ins));
  std::rotate(backends.begin(), backends.end() - 1, backends.end());
  Signature signature = simplify_for_signature(copy, backends);
  place(copy.graph, backends);
  return signature;
}

class ModelDefinition : public Definition {
 public:
  ModelDefinition(Model model, const ModelOptions& options, CutOptions cuts, StandIns stand_ins)
      : Definition(signature_of(model, cuts, stand_ins)),
        model_(std::move(model)),
        stand_ins_(std::move(stand_ins)),
        has_own_order_(!options.backends.empty() || !options.plan.empty()),
        cuts_(std::move(cuts)),
        batching_(options.batching),
        scheduling_(scheduling_of({.concurrency = options.concurrency,
                                   .cores = options.cores,
                                   .batching = batching_,
                                   .workers = options.workers},
                                  signature())) {
    const bool is_cut = cuts_.stages > 1 || !cuts_.cuts.empty() || cuts_.assigned.size() > 1;
    if (batching_.size > 1 && (is_cut || !stand_ins_.empty())) {
      fail("a model that is batched runs as one stage, so it cannot be cut or have replacements");
    }
    cuts_.keeps_breaks = batching_.size > 1;
    // An optional input is a weight, which requests must agree on.
    for (const TensorInfo& input : signature().optional_inputs) {
      batching_.inputs.try_emplace(input.name, BatchInput{.axis = std::nullopt});
    }
  }

  bool is_model() const override { return true; }

  bool keeps_order() const override {
    return std::ranges::any_of(stand_ins_, &Definition::keeps_order);
  }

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
    CutOptions cuts = cuts_;
    cuts.preferences = preferences_under(demand.preferences);
    Backends backends = backends_for(cuts, demand.purpose == Purpose::Workers);
    if (demand.purpose == Purpose::Plain) {
      cuts = {.keeps_breaks = true, .preferences = plainly(backends)};
    }
    if (!stand_ins_.empty()) {
      backends.insert(backends.begin(), make_stand_in_backend(stand_ins_));
      cuts.preferences.order.insert(cuts.preferences.order.begin(), backends.front()->name());
    }
    backends = demand.purpose == Purpose::Workers ? portable(backends, stand_ins_) : backends;
    simplify_with(graph, backends);
    Partition partition = make_plan(std::move(graph), backends, cuts);
    for (const SubgraphIndex stage : partition.graphs.indices()) {
      partition.plan.subgraphs[stage].scheduling = scheduling_for(partition.graphs[stage]);
    }
    return stagewise::compile(std::move(partition), backends, demand.tuning, demand.readers);
  }

 private:
  Preferences preferences_under(Preferences outer) const {
    outer.order = has_own_order_ || outer.order.empty() ? cuts_.preferences.order : outer.order;
    outer.pins.insert(cuts_.preferences.pins.begin(), cuts_.preferences.pins.end());
    return outer;
  }

  Scheduling scheduling_for(const Graph& subgraph) const {
    if (const Definition* const function = stand_in_of(subgraph, stand_ins_)) {
      return scheduling_of(*function->function_options(), function->signature());
    }
    Scheduling scheduling = scheduling_;
    set_batch_ports(scheduling.batch, batching_, subgraph.names_of(subgraph.inputs),
                    subgraph.names_of(subgraph.outputs));
    return scheduling;
  }

  Model model_;
  StandIns stand_ins_;
  bool has_own_order_;
  CutOptions cuts_;
  Batching batching_;
  Scheduling scheduling_;
};

}  // namespace

std::shared_ptr<const Definition> define_model(Model model, const ModelOptions& options,
                                               CutOptions cuts, const StandIns& stand_ins) {
  return std::make_shared<ModelDefinition>(std::move(model), options, std::move(cuts), stand_ins);
}

}  // namespace stagewise
