#include "libpipeline/compose/netlist.hpp"

#include "graph/base/dependencies.hpp"
#include "graph/base/error.hpp"

namespace stagewise {
namespace {

struct PipelineDefinition : Definition {
  explicit PipelineDefinition(Netlist inner)
      : Definition(inner.signature), netlist(std::move(inner)) {}

  LoweredModule lower(const Demand& /*demand*/) const override {
    fail("internal error: a nested pipeline was not flattened");
  }

  Netlist netlist;
};

using Sources = std::map<std::string, Source>;

/// Adds the modules of `netlist` to `flat`, given what its inputs are there. Returns what its
/// outputs are there.
Sources inline_into(Netlist& flat, const Netlist& netlist, const std::string& prefix,
                    Sources inputs) {
  for (const Netlist::Loop& loop : netlist.loops) {
    inputs[loop.port.name] = {.port = prefix + loop.port.name};
  }
  Table<ModuleIndex, ModuleIndex> placed(netlist.modules.size());
  Table<ModuleIndex, Sources> outputs(netlist.modules.size());  // Of the nested pipelines.
  const auto locate = [&](const Source& source) {
    if (source.module && placed[source.module]) {
      return Source{placed[source.module], source.port};
    }
    return (source.module ? outputs[source.module] : inputs).at(source.port);
  };
  const auto translate = [&](Sources sources) {
    for (auto& [name, source] : sources) {
      source = locate(source);
    }
    return sources;
  };

  for (const ModuleIndex index : order_modules(netlist)) {
    const Netlist::Instance& module = netlist.modules[index];
    const std::string name = prefix + module.name;
    if (const auto* const nested =
            dynamic_cast<const PipelineDefinition*>(module.definition.get())) {
      outputs[index] = inline_into(flat, nested->netlist, name + '/', translate(module.sources));
      continue;
    }
    placed[index] =
        flat.modules.add({name, module.definition, translate(module.sources), module.origin});
  }
  for (Netlist::Loop loop : netlist.loops) {
    loop.port.name.insert(0, prefix);
    loop.source = locate(loop.source);
    flat.loops.push_back(std::move(loop));
  }
  for (const auto& [name, group] : netlist.groups) {
    if (!flat.groups.emplace(prefix + name, Netlist::Group{placed[group.module], group.weights})
             .second) {
      fail("two parameter groups are called {}", quote(prefix + name));
    }
  }
  // After the nested pipelines' own, which these override.
  for (const auto& [group, weights] : netlist.values) {
    for (const auto& [name, tensor] : weights) {
      flat.values[prefix + group][name] = tensor;
    }
  }
  return translate(netlist.outputs);
}

}  // namespace

std::map<std::string, Netlist::Group> groups_of(const Netlist& netlist) {
  std::map<std::string, Netlist::Group> groups = netlist.groups;
  for (const Netlist::Instance& module : netlist.modules) {
    if (const auto* const nested =
            dynamic_cast<const PipelineDefinition*>(module.definition.get())) {
      for (const auto& [name, group] : groups_of(nested->netlist)) {
        groups.emplace(module.name + '/' + name, group);
      }
    }
  }
  return groups;
}

void check_weights(const Tensors& weights, const std::vector<TensorInfo>& known) {
  for (const auto& [name, tensor] : weights) {
    const TensorInfo* const info = find_named(known, name);
    if (info == nullptr) {
      fail("there is no weight {}; the weights are {}", quote(name), quote_names(known));
    }
    require_fit(tensor, *info, "weight");
  }
}

void require_no_mistakes(const std::vector<std::string>& mistakes) {
  std::string list;
  for (const std::string& mistake : mistakes) {
    list += "\n  " + mistake;
  }
  if (!list.empty()) {
    fail("the pipeline cannot be built:{}", list);
  }
}

std::vector<ModuleIndex> order_modules(const Netlist& netlist) {
  Dependencies dependencies{netlist.modules.size()};
  std::vector<std::size_t> all;
  for (const ModuleIndex module : netlist.modules.indices()) {
    all.push_back(module.position());
    for (const auto& [port, source] : netlist.modules[module].sources) {
      if (source.module) {
        dependencies.needs.emplace_back(module.position(), source.module.position());
      }
    }
  }
  const auto order = dependencies.order_for(all, [&](std::size_t position) {
    return "module " + quote(netlist.modules[ModuleIndex(position)].name);
  });
  return {order.begin(), order.end()};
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
