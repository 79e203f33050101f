#include "libpipeline/compose/lowering.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/ops/registry.hpp"

namespace stagewise {
namespace {

/// Makes the stages at a module's two ends wait for all that it reads from other modules. Then,
/// however it is cut, a skip reaches all its outputs and every stage runs once for each item.
void add_guards(Plan& plan, const Netlist::Instance& instance) {
  const auto is_read = [](const auto& input) { return !input.second.empty(); };
  const bool reads_any = std::ranges::any_of(plan.inputs, is_read);
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    Subgraph& subgraph = plan.subgraphs[stage];
    if (!subgraph.inputs.empty() &&
        std::ranges::none_of(subgraph.outputs, &OutputPort::is_result)) {
      continue;
    }
    for (auto& [name, ports] : plan.inputs) {
      if (instance.sources.at(name).module && (!ports.empty() || !reads_any) &&
          std::ranges::count(ports, stage, &Port::subgraph) == 0) {
        ports.push_back({stage, subgraph.inputs.size()});
        subgraph.inputs.push_back(name);
      }
    }
  }
}

/// Gives each global output a port of its own. One that is a global input, or the same as another,
/// passes through a function, which copies it.
void separate_outputs(Netlist& netlist) {
  std::map<Source, std::string> taken;
  for (const TensorInfo& output : netlist.signature.outputs) {
    Source& source = netlist.outputs.at(output.name);
    if (!source.module || taken.emplace(source, output.name).first->second != output.name) {
      const auto pass_on = [](const Tensors& inputs) { return inputs; };
      const auto copy =
          define_function({.inputs = {output}, .outputs = {output}}, pass_on, {.concurrency = 0});
      source = {netlist.modules.add({"copy to " + output.name, copy, {{output.name, source}}}),
                output.name};
    }
  }
}

/// A key is a model, a nested pipeline, "module.node" or an operator's type.
void share_out_pins(const Preferences& preferences, Table<ModuleIndex, Member>& members) {
  for (const auto& [key, backend] : preferences.pins) {
    bool is_used = is_operator_type(key);
    for (Member& member : members) {
      const std::string& name = member.instance.name;
      auto& pins = member.demand.preferences.pins;
      if (!member.instance.definition->is_model()) {
        continue;
      }
      if (name == key || name.starts_with(key + '/')) {
        pins[""] = backend;
        is_used = true;
      } else if (key.starts_with(name + '.') && key.size() > name.size() + 1) {
        pins[key.substr(name.size() + 1)] = backend;
        is_used = true;
      } else if (is_operator_type(key)) {
        pins.emplace(key, backend);
      }
    }
    if (!is_used) {
      fail("cannot place {}: it is no model of the pipeline, no MODULE.NODE and no operator's type",
           quote(key));
    }
  }
}

/// Last to first, since what a module must give depends on what the later ones really read.
Table<ModuleIndex, Programs> compile_members(const Netlist& netlist,
                                             Table<ModuleIndex, Member>& members,
                                             const Build& build) {
  for (const auto& [name, source] : netlist.outputs) {
    members[source.module].demand.outputs[source.port] = PortUse::Result;
    members[source.module].demand.readers[source.port].insert("");
  }
  Table<ModuleIndex, Programs> programs(members.size());
  for (std::size_t position = members.size(); position-- > 0;) {
    Member& member = members[ModuleIndex(position)];
    if (member.demand.outputs.empty()) {
      continue;
    }
    CompiledPlan compiled = member.compile(build);
    member.plan = std::move(compiled.plan);
    programs[ModuleIndex(position)] = std::move(compiled.programs);
    for (const auto& [port, source] : member.instance.sources) {
      if (source.module && !member.plan.inputs.at(port).empty()) {
        members[source.module].demand.outputs.emplace(source.port, PortUse::Internal);
        for (const Port& reader : member.plan.inputs.at(port)) {
          members[source.module].demand.readers[source.port].insert(
              member.plan.subgraphs[reader.subgraph].backend);
        }
      }
    }
  }
  return programs;
}

Port in_whole(const Member& member, Port port) {
  return {SubgraphIndex(member.first_stage + port.subgraph.position()), port.index};
}

OutputPort& output_of(Plan& plan, const Member& member, const std::string& name) {
  const Port port = in_whole(member, member.plan.outputs.at(name));
  return plan.subgraphs[port.subgraph].outputs[port.index];
}

/// Adds the member's subgraphs to the plan, and joins them to their sources, which are there.
void splice(Plan& plan, Member& member, const Table<ModuleIndex, Member>& members) {
  member.first_stage = plan.subgraphs.size();
  const std::string prefix = member.instance.name.empty() ? "" : member.instance.name + '.';
  if (member.demand.outputs.empty()) {
    plan.removed.push_back({member.instance.name, "module"});
  }
  for (const RemovedOperation& operation : member.plan.removed) {
    plan.removed.emplace_back(operation).name.insert(0, prefix);
  }
  for (Subgraph subgraph : member.plan.subgraphs) {
    for (std::string& node : subgraph.nodes) {
      node.insert(0, prefix);
    }
    for (OutputPort& output : subgraph.outputs) {
      output.name.insert(0, prefix);
      output.is_result = false;
      for (Port& consumer : output.consumers) {
        consumer = in_whole(member, consumer);
      }
    }
    plan.subgraphs.add(std::move(subgraph));
  }
  for (const auto& [name, ports] : member.plan.inputs) {
    const Source& source = member.instance.sources.at(name);
    for (const Port& port : ports) {
      auto& consumers = source.module
                            ? output_of(plan, members[source.module], source.port).consumers
                            : plan.inputs.at(source.port);
      consumers.push_back(in_whole(member, port));
    }
  }
}

/// Calls each input port after what feeds it.
void name_inputs(Plan& plan) {
  const auto name_all = [&](const std::string& name, const std::vector<Port>& ports) {
    for (const Port& port : ports) {
      plan.subgraphs[port.subgraph].inputs[port.index] = name;
    }
  };
  for (const auto& [name, ports] : plan.inputs) {
    name_all(name, ports);
  }
  for (const Subgraph& subgraph : plan.subgraphs) {
    for (const OutputPort& output : subgraph.outputs) {
      name_all(output.name, output.consumers);
    }
  }
}

void note_membership(LoweredModule& lowered, const Netlist::Instance& instance) {
  for (const SubgraphIndex stage : lowered.sources.indices()) {
    lowered.sources[stage].membership = {instance.name,
                                         lowered.plan.subgraphs[stage].inputs.size()};
  }
  for (const auto& [name, ports] : lowered.plan.inputs) {
    // A gather checks its items itself, and a fan-out has not declared what it only carries.
    const TensorInfo* const declared = instance.definition->signature().find_input(name);
    for (const Port& port : ports) {
      if (declared != nullptr && instance.definition->role() != Role::Gather) {
        lowered.sources[port.subgraph].membership.expected.emplace_back(port.index, *declared);
      }
    }
  }
}

}  // namespace

CompiledPlan Member::compile(const Build& build) const {
  const auto naming = [&] {
    return instance.name.empty()
               ? ""
               : fmt::format("{}module {}: ", instance.origin, quote(instance.name));
  };
  return with_context(naming, [&] {
    LoweredModule lowered = instance.definition->lower(demand);
    note_membership(lowered, instance);
    CompiledPlan compiled{std::move(lowered.plan)};
    for (const SubgraphIndex stage : lowered.sources.indices()) {
      compiled.programs.add(with_context([&] { return stage_context(stage); },
                                         [&] { return build(std::move(lowered.sources[stage])); }));
    }
    add_guards(compiled.plan, instance);
    return compiled;
  });
}

Lowered lower(Netlist netlist, const CompileOptions& options) {
  for (const Netlist::Loop& loop : netlist.loops) {
    netlist.signature.inputs.push_back(loop.port);
    netlist.signature.outputs.push_back(loop.port);
    netlist.outputs[loop.port.name] = loop.source;
  }
  separate_outputs(netlist);
  Lowered lowered;
  for (const Netlist::Instance& instance : netlist.modules) {
    Member member{instance,
                  {.purpose = options.purpose,
                   .tuning = options.tuning,
                   .preferences = {options.preferences.order},
                   .options = options.options}};
    for (const auto& [port, source] : instance.sources) {
      member.demand.inputs.push_back(port);
    }
    lowered.members.add(std::move(member));
  }
  share_out_pins(options.preferences, lowered.members);
  for (const auto& [group, weights] : netlist.values) {
    for (const auto& [name, tensor] : weights) {
      lowered.members[netlist.groups.at(group).module].demand.weights[name] = tensor;
    }
  }
  const Table<ModuleIndex, Programs> programs =
      compile_members(netlist, lowered.members, options.build);

  Plan& plan = lowered.compiled.plan;
  for (const TensorInfo& input : netlist.signature.inputs) {
    plan.inputs[input.name] = {};
  }
  for (const ModuleIndex module : programs.indices()) {
    splice(plan, lowered.members[module], lowered.members);
    for (const auto& program : programs[module]) {
      lowered.compiled.programs.add(program);
    }
  }
  for (const auto& [name, source] : netlist.outputs) {
    const Member& member = lowered.members[source.module];
    OutputPort& port = output_of(plan, member, source.port);
    port.name = name;
    port.is_result = true;
    plan.outputs[name] = in_whole(member, member.plan.outputs.at(source.port));
  }
  name_inputs(plan);
  for (const Netlist::Loop& loop : netlist.loops) {
    if (plan.inputs.at(loop.port.name).empty()) {
      fail("no output depends on the {}", printable(loop.port.name));
    }
    plan.states.push_back({loop.port.name, loop.initial});
  }
  return lowered;
}

}  // namespace stagewise
