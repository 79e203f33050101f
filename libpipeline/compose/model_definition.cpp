// The module that is a model: how it is simplified and cut for what a composition needs of it.

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/ops/paged_attention.hpp"
#include "graph/partition/placement.hpp"
#include "libpipeline/backends/cpu/plain_time.hpp"
#include "libpipeline/backends/plain/plain_backend.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/compose/replacement.hpp"
#include "libpipeline/compose/scheduling.hpp"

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

void warn_of_plain_time(const Partition& partition) {
  PlainTime time;
  for (const SubgraphIndex stage : partition.graphs.indices()) {
    if (partition.plan.subgraphs[stage].backend == "cpu") {
      time.add(partition.graphs[stage]);
    }
  }
  if (const std::optional<std::string> warning = time.warning()) {
    warn_once(*warning);
  }
}

class ModelDefinition : public Definition {
 public:
  /// What only a lone model has; see `define_lone_model`.
  struct Lone {
    Backends backends;
    std::optional<Graph> simplified;
  };

  ModelDefinition(Signature ports, Model model, const ModelOptions& options, CutOptions cuts,
                  StandIns stand_ins, Lone lone)
      : Definition(std::move(ports)),
        model_(std::move(model)),
        stand_ins_(std::move(stand_ins)),
        has_own_order_(!options.backends.empty() || !options.plan.empty()),
        cuts_(std::move(cuts)),
        batching_(options.batching),
        scheduling_(scheduling_of({.concurrency = options.concurrency,
                                   .cores = options.cores,
                                   .batching = batching_,
                                   .workers = options.workers},
                                  signature())),
        lone_(std::move(lone)) {
    if (batching_.size > 1 && !stand_ins_.empty()) {
      fail("a model that is batched cannot have replacements");
    }
    cuts_.keeps_breaks = cuts_.keeps_breaks || batching_.size > 1;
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

  LoweredModule lower(const Demand& demand) const override {
    CutOptions cuts = cuts_;
    cuts.preferences = preferences_under(demand.preferences);
    Backends backends = lone_.backends.empty()
                            ? backends_for(cuts, demand.purpose == Purpose::Workers)
                            : lone_.backends;
    if (demand.purpose == Purpose::Plain) {
      cuts = {.keeps_breaks = true, .preferences = plainly(backends)};
    }
    if (!stand_ins_.empty()) {
      backends.insert(backends.begin(), make_stand_in_backend(stand_ins_));
      cuts.preferences.order.insert(cuts.preferences.order.begin(), backends.front()->name());
    }
    Graph graph = simplified_for(demand, backends);
    const BatchAxes axes = batching_.size > 1 ? batch_axes_of(graph, batching_) : BatchAxes();
    Partition partition = make_plan(std::move(graph), backends, cuts);

    warn_of_plain_time(partition);
    LoweredModule lowered{std::move(partition.plan)};
    for (const SubgraphIndex stage : partition.graphs.indices()) {
      lowered.plan.subgraphs[stage].scheduling = scheduling_for(partition.graphs, stage, axes);
      const auto& backend = backend_called(backends, lowered.plan.subgraphs[stage].backend);
      const std::vector<PortUse> uses =
          fit_to_backend(lowered.plan, stage, *backend, demand.readers);
      lowered.sources.add(
          source_of(std::move(partition.graphs[stage]), backend, uses, demand.tuning));
    }
    return lowered;
  }

 private:
  Preferences preferences_under(Preferences outer) const {
    outer.order = has_own_order_ || outer.order.empty() ? cuts_.preferences.order : outer.order;
    outer.pins.insert(cuts_.preferences.pins.begin(), cuts_.preferences.pins.end());
    return outer;
  }

  Graph simplified_for(const Demand& demand, const Backends& backends) const {
    if (lone_.simplified) {
      return *std::exchange(lone_.simplified, {});
    }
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
    simplify_with(graph, backends);
    return graph;
  }

  Scheduling scheduling_for(const Table<SubgraphIndex, Graph>& graphs, SubgraphIndex stage,
                            const BatchAxes& axes) const {
    const Graph& subgraph = graphs[stage];
    if (const Definition* const function = stand_in_of(subgraph, stand_ins_)) {
      return scheduling_of(*function->function_options(), function->signature());
    }
    Scheduling scheduling = scheduling_;
    // A step reads what the steps before it have cached, so they must come in turn and to one host.
    scheduling.in_order = std::ranges::any_of(
        subgraph.operations, [](const Operation& one) { return one.is(paged_attention_type); });
    BatchRule& rule = scheduling.batch;
    if (graphs.size() == 1) {
      set_batch_ports(rule, batching_, subgraph.names_of(subgraph.inputs),
                      subgraph.names_of(subgraph.outputs));
    } else if (rule.size > 1) {
      // After the first stage a batch's requests come together, so they need not wait again.
      rule.delay = stage.position() == 0 ? rule.delay : std::min(rule.delay, Batching().delay);
      set_batch_ports(rule, axes, subgraph);
    }
    return scheduling;
  }

  StageSource source_of(Graph subgraph, const std::shared_ptr<const Backend>& backend,
                        const std::vector<PortUse>& uses, const Tuning& tuning) const {
    const Definition* const function = stand_in_of(subgraph, stand_ins_);
    if (function == nullptr) {
      return {StageSource::Kernels{backend->name(), std::move(subgraph), uses, tuning}, backend};
    }
    StageSource source{.program = backend->compile(subgraph, uses, tuning)};
    if (const std::optional<FunctionName> name = function->name()) {
      source.kind = StageSource::StandIn{*name, std::move(subgraph), uses};
    }
    return source;
  }

  Model model_;
  StandIns stand_ins_;
  bool has_own_order_;
  CutOptions cuts_;
  Batching batching_;
  Scheduling scheduling_;
  mutable Lone lone_;
};

}  // namespace

std::shared_ptr<const Definition> define_model(Model model, const ModelOptions& options,
                                               CutOptions cuts, const StandIns& stand_ins) {
  Signature ports = signature_of(model, cuts, stand_ins);
  return std::make_shared<ModelDefinition>(std::move(ports), std::move(model), options,
                                           std::move(cuts), stand_ins, ModelDefinition::Lone());
}

std::shared_ptr<const Definition> define_lone_model(Model model, const Backends& backends,
                                                    const ChooseCuts& choose_cuts) {
  Model kept = model.optional_inputs.empty() ? Model() : model;
  Signature ports = simplify_for_signature(model, backends);
  CutOptions cuts = choose_cuts(model.graph);
  return std::make_shared<ModelDefinition>(std::move(ports), std::move(kept), ModelOptions(),
                                           std::move(cuts), StandIns(),
                                           ModelDefinition::Lone{backends, std::move(model.graph)});
}

}  // namespace stagewise
