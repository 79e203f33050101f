#include "libpipeline/compose/replacement.hpp"

#include <algorithm>
#include <set>

#include "graph/base/error.hpp"
#include "graph/partition/placement.hpp"
#include "libpipeline/backends/custom/custom_backend.hpp"
#include "libpipeline/backends/function/function_program.hpp"

namespace stagewise {
namespace {

/// An operation of an unknown domain is neither folded nor fused.
constexpr std::string_view stand_in_domain = "stagewise.stand-in";

bool is_stand_in(const Operation& operation) {
  return operation.domain == stand_in_domain;
}

void turn_into_stand_in(Graph& graph, Operation& operation, const Definition& function,
                        std::int64_t number) {
  const FunctionOptions* const options = function.function_options();
  if (options == nullptr || function.role() != Role::Compute || options->batching.size > 1) {
    fail("only a function without batching can replace a node");
  }
  std::erase(operation.inputs, OperandIndex());
  std::erase_if(operation.outputs, [&](OperandIndex made) { return graph.names[made].empty(); });
  const Signature& ports = function.signature();
  if (ports.inputs.size() != operation.inputs.size() ||
      ports.outputs.size() != operation.outputs.size()) {
    fail("it has {} inputs and {} outputs, but its replacement has {} and {}",
         operation.inputs.size(), operation.outputs.size(), ports.inputs.size(),
         ports.outputs.size());
  }
  for (std::size_t port = 0; port < ports.outputs.size(); ++port) {
    graph.facts[operation.outputs[port]] = {ports.outputs[port].type, ports.outputs[port].shape};
  }
  operation.domain = stand_in_domain;
  operation.attributes = {{"function", number}};
  operation.captures.clear();
}

class Replacer {
 public:
  explicit Replacer(const std::map<std::string, Replacement>& replacements)
      : replacements_(replacements) {}

  std::vector<Blueprint::Part> apply(Graph& graph) {
    std::vector<Blueprint::Part> replaced;
    for (Operation& operation : graph.operations) {
      const auto step = [&] {
        if (const Replacement* const replacement = find(operation)) {
          const Module module = (*replacement)(to_node(graph, operation));
          turn_into_stand_in(graph, operation, ModuleAccess::definition(module),
                             std::ssize(replaced));
          replaced.push_back(ModuleAccess::part(operation.name, module));
        }
        require_none_within(operation);
      };
      within(operation, step);
    }
    for (const auto& [key, replacement] : replacements_) {
      if (!used_.contains(key)) {
        fail("cannot replace {}: no node has that name or operator type", quote(key));
      }
    }
    return replaced;
  }

 private:
  /// The most particular key wins.
  const Replacement* find(const Operation& operation) {
    const Replacement* chosen = nullptr;
    for (const std::string& key : {operation.type, operation.full_type(), operation.name}) {
      if (const auto found = replacements_.find(key); found != replacements_.end()) {
        used_.insert(key);
        chosen = &found->second;
      }
    }
    if (chosen != nullptr && !*chosen) {
      fail("its replacement is empty");
    }
    return chosen;
  }

  void require_none_within(const Operation& outer) {
    for (const auto& [attribute, body] : outer.bodies()) {
      for (const Operation& inner : body->operations) {
        if (find(inner) != nullptr) {
          fail("{} is inside it, where nothing can be replaced", inner.label());
        }
        require_none_within(inner);
      }
    }
  }

  const std::map<std::string, Replacement>& replacements_;
  std::set<std::string> used_;
};

/// Calls a function with a node's inputs, which are the subgraph's or are constants.
class StandInProgram : public Program {
 public:
  StandInProgram(Graph graph, const Definition& function, const std::vector<PortUse>& uses)
      : graph_(std::move(graph)),
        node_(graph_.operations[OperationIndex(0)]),
        ports_(function.signature()) {
    Demand demand;
    demand.inputs = mapped(ports_.inputs, &TensorInfo::name);
    std::vector<std::string> wanted;
    for (std::size_t port = 0; port < graph_.outputs.size(); ++port) {
      const auto made = std::ranges::find(node_.outputs, graph_.outputs[port]);
      wanted.push_back(ports_.outputs[made - node_.outputs.begin()].name);
      demand.outputs[wanted.back()] = uses[port];
    }
    const LoweredModule lowered = function.lower(demand);
    inner_ = lowered.sources[SubgraphIndex(0)].program;
    places_ = mapped(wanted,
                     [&](const std::string& name) { return lowered.plan.outputs.at(name).index; });
  }

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    const std::vector<Value> returned =
        within(node_, [&] { return inner_->run(arguments(inputs), context); });
    return mapped<Value>(places_, [&](std::size_t place) { return returned[place]; });
  }

 private:
  std::vector<Value> arguments(const std::vector<Value>& inputs) const {
    std::vector<Value> values;
    for (const OperandIndex operand : node_.inputs) {
      const Tensor* const constant = graph_.constant(operand);
      const auto port = std::ranges::find(graph_.inputs, operand) - graph_.inputs.begin();
      const Tensor& tensor = constant != nullptr ? *constant : std::get<Tensor>(inputs[port]);
      require_fit(tensor, ports_.inputs[values.size()], "input");
      values.emplace_back(tensor);
    }
    return values;
  }

  Graph graph_;
  const Operation& node_;
  Signature ports_;
  std::shared_ptr<const Program> inner_;
  /// Of each output among those of `inner_`.
  std::vector<std::size_t> places_;
};

class StandInBackend : public Backend {
 public:
  explicit StandInBackend(StandIns stand_ins) : stand_ins_(std::move(stand_ins)) {}

  std::string name() const override { return std::string(function_backend_name); }
  Traits traits() const override { return {.prefers_float32 = true}; }

  std::optional<std::string> decline(const Graph& /*graph*/,
                                     const Operation& operation) const override {
    return is_stand_in(operation) ? std::nullopt : std::optional<std::string>("");
  }

  bool claims(const Operation& /*operation*/) const override { return true; }

  std::vector<FusionGroup> fusion_groups(const Graph& graph,
                                         const Facts& /*typical*/) const override {
    return unfused_groups(graph);
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& /*tuning*/) const override {
    const Definition& function = *stand_in_of(graph, stand_ins_);
    return make_stand_in_program(std::move(graph), function, outputs);
  }

 private:
  StandIns stand_ins_;
};

}  // namespace

std::vector<Blueprint::Part> replace_nodes(Graph& graph,
                                           const std::map<std::string, Replacement>& replacements) {
  return replacements.empty() ? std::vector<Blueprint::Part>()
                              : Replacer(replacements).apply(graph);
}

std::shared_ptr<const Backend> make_stand_in_backend(StandIns stand_ins) {
  return std::make_shared<StandInBackend>(std::move(stand_ins));
}

std::shared_ptr<const Program> make_stand_in_program(Graph subgraph, const Definition& function,
                                                     const std::vector<PortUse>& outputs) {
  return std::make_shared<StandInProgram>(std::move(subgraph), function, outputs);
}

const Definition* stand_in_of(const Graph& subgraph, const StandIns& stand_ins) {
  const auto first = subgraph.operations.begin();
  return first != subgraph.operations.end() && is_stand_in(*first)
             ? stand_ins.at(first->attributes.required<std::int64_t>("function")).get()
             : nullptr;
}

}  // namespace stagewise
