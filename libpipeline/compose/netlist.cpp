#include "libpipeline/compose/netlist.hpp"

#include "graph/error.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

struct PipelineDefinition : Definition {
  explicit PipelineDefinition(Netlist inner)
      : Definition(inner.signature), netlist(std::move(inner)) {}

  CompiledPlan compile(const Demand& /*demand*/) const override {
    fail("internal error: a nested pipeline was not flattened");
  }

  Netlist netlist;
};

using Sources = std::map<std::string, Source>;

/// Adds the modules of `netlist` to `flat`, given what its inputs are there. Returns what its
/// outputs are there.
Sources inline_into(Netlist& flat, const Netlist& netlist, const std::string& prefix,
                    const Sources& inputs) {
  Table<ModuleIndex, Sources> outputs(netlist.modules.size());
  const auto translate = [&](Sources sources) {
    for (auto& [name, source] : sources) {
      source = (source.module ? outputs[source.module] : inputs).at(source.port);
    }
    return sources;
  };

  Table<ModuleIndex, ModuleIndex> placed(netlist.modules.size());
  for (const ModuleIndex index : order_modules(netlist)) {
    const Netlist::Instance& module = netlist.modules[index];
    const std::string name = prefix + module.name;
    if (const auto* const nested =
            dynamic_cast<const PipelineDefinition*>(module.definition.get())) {
      outputs[index] = inline_into(flat, nested->netlist, name + '/', translate(module.sources));
      continue;
    }
    placed[index] = flat.modules.add({name, module.definition, translate(module.sources)});
    for (const TensorInfo& output : module.definition->signature().outputs) {
      outputs[index][output.name] = {placed[index], output.name};
    }
  }
  for (const auto& [name, group] : netlist.groups) {
    if (!flat.groups.emplace(prefix + name, Netlist::Group{placed[group.module], group.weights})
             .second) {
      fail("two parameter groups are called {}", quote(prefix + name));
    }
  }
  return translate(netlist.outputs);
}

}  // namespace

// As a graph whose operations are the modules, each with one operand for all its outputs.
std::vector<ModuleIndex> order_modules(const Netlist& netlist) {
  Graph graph;
  for (const Netlist::Instance& module : netlist.modules) {
    graph.outputs.push_back(graph.add_operand(module.name));
    Operation operation{.name = module.name, .type = "module", .outputs = {graph.outputs.back()}};
    for (const auto& [port, source] : module.sources) {
      operation.inputs.push_back(source.module ? OperandIndex(source.module.position())
                                               : OperandIndex());
    }
    graph.operations.add(std::move(operation));
  }
  std::vector<ModuleIndex> order;
  for (const OperationIndex operation : order_operations(graph)) {
    order.emplace_back(operation.position());
  }
  return order;
}

std::shared_ptr<const Definition> define_pipeline(Netlist netlist) {
  return std::make_shared<PipelineDefinition>(std::move(netlist));
}

Netlist flatten(const Netlist& netlist) {
  Sources inputs;
  for (const TensorInfo& input : netlist.signature.inputs) {
    inputs[input.name] = {.port = input.name};
  }
  Netlist flat{.signature = netlist.signature};
  flat.outputs = inline_into(flat, netlist, "", inputs);
  return flat;
}

}  // namespace stagewise
