#include "graph/plan/aliases.hpp"

#include <algorithm>

#include "graph/ops/registry.hpp"
#include "graph/plan/order.hpp"

namespace stagewise {
namespace {

/// What a body's input stands for outside it; absent for a loop's counter and condition.
OperandIndex outer_operand(const Operation& operation, const Graph& body, OperandIndex inner) {
  const std::size_t position = std::ranges::find(body.inputs, inner) - body.inputs.begin();
  const std::size_t own = body.inputs.size() - operation.captures.size();
  if (position >= own) {
    return position < body.inputs.size() ? operation.captures[position - own] : OperandIndex();
  }
  return position >= 2 ? operation.input(position) : OperandIndex();
}

/// A global input, or else a value that a subgraph makes.
struct Source {
  bool is_made() const { return static_cast<bool>(subgraph); }

  SubgraphIndex subgraph;
  std::size_t number = 0;
  std::string input;

  auto operator<=>(const Source&) const = default;
};
using Sources = std::set<Source>;
using SourcesOfPorts = Table<SubgraphIndex, std::vector<Sources>>;

/// Given the sources of its subgraph's inputs.
Sources sources_of(const OutputPort& output, const Port& port, const std::vector<Sources>& inputs) {
  if (output.origins.empty()) {
    return {{port.subgraph, inputs.size() + port.index}};
  }
  Sources sources;
  for (const std::size_t origin : output.origins) {
    if (origin < OutputPort::first_made) {
      const Sources& passed = inputs.at(origin);
      sources.insert(passed.begin(), passed.end());
    } else {
      sources.insert({port.subgraph, origin});
    }
  }
  return sources;
}

SourcesOfPorts trace(const Plan& plan) {
  SourcesOfPorts inputs;
  for (const Subgraph& subgraph : plan.subgraphs) {
    inputs.add(std::vector<Sources>(subgraph.inputs.size()));
  }
  for (const auto& [name, ports] : plan.inputs) {
    for (const Port& port : ports) {
      inputs[port.subgraph].at(port.index) = {{.input = name}};
    }
  }
  SourcesOfPorts outputs(plan.subgraphs.size());
  for (const SubgraphIndex stage : order_subgraphs(plan)) {
    for (const OutputPort& output : plan.subgraphs[stage].outputs) {
      const Port port{stage, outputs[stage].size()};
      outputs[stage].push_back(sources_of(output, port, inputs[stage]));
      // Readers of a result get the copy that the caller does.
      const bool is_copy =
          output.is_result && !std::ranges::all_of(outputs[stage].back(), &Source::is_made);
      for (const Port& consumer : output.consumers) {
        inputs[consumer.subgraph].at(consumer.index) =
            is_copy ? sources_of({}, port, inputs[stage]) : outputs[stage].back();
      }
    }
  }
  return outputs;
}

}  // namespace

Origins::Origins(const Graph& graph) {
  for (const Operation& operation : graph.operations) {
    const Operator* const rules = find_operator(operation);
    if (rules != nullptr && rules->data_use == DataUse::Views) {
      add(operation.outputs[0], operation.inputs[0]);
    } else if (operation.is("If") || operation.is("Loop")) {
      for (const auto& [attribute, body] : operation.bodies()) {
        add_through(operation, *body);
      }
    }
  }
}

std::set<OperandIndex> Origins::of(OperandIndex operand) const {
  const auto found = aliases_.find(operand);
  return found != aliases_.end() ? found->second : std::set{operand};
}

void Origins::add(OperandIndex operand, OperandIndex source) {
  std::set<OperandIndex> more = source == operand ? std::set{operand} : of(source);
  aliases_[operand].merge(more);
}

void Origins::add_through(const Operation& operation, const Graph& body) {
  const Origins inner(body);
  // A loop's inputs start with its count and condition, and its body's outputs with the latter.
  const bool is_loop = operation.is("Loop");
  for (std::size_t place = 0; place < operation.outputs.size(); ++place) {
    const OperandIndex output = operation.outputs[place];
    const OperandIndex initial = is_loop ? operation.input(2 + place) : OperandIndex();
    if (is_loop && !initial) {
      return;  // The rest are stacked.
    }
    if (is_loop) {
      add(output, initial);
    }
    for (const OperandIndex origin : inner.of(body.outputs[place + (is_loop ? 1 : 0)])) {
      const OperandIndex outer = outer_operand(operation, body, origin);
      add(output, outer ? outer : output);
      if (is_loop && origin != body.inputs[2 + place]) {
        add(output, output);  // Another carried value may have changed on the way.
      }
    }
  }
}

std::vector<std::vector<std::size_t>> origins_of_ports(const Graph& subgraph) {
  const Origins origins(subgraph);
  std::map<OperandIndex, std::size_t> ports;
  for (const OperandIndex input : subgraph.inputs) {
    ports.emplace(input, ports.size());
  }
  std::vector<std::vector<std::size_t>> all;
  for (const OperandIndex output : subgraph.outputs) {
    std::vector<std::size_t>& numbers = all.emplace_back();
    for (const OperandIndex origin : origins.of(output)) {
      const std::size_t made = OutputPort::first_made + ports.size();
      numbers.push_back(ports.emplace(origin, made).first->second);
    }
  }
  return all;
}

Table<SubgraphIndex, std::vector<Alias>> find_aliases(const Plan& plan) {
  const SourcesOfPorts sources = trace(plan);
  // Memory that two outputs come from is the first one's, and the other gets a copy.
  std::map<Source, std::string> owners;
  for (const auto& [name, port] : plan.outputs) {
    const Sources& own = sources[port.subgraph][port.index];
    if (own.size() == 1 && own.begin()->is_made()) {
      owners.emplace(*own.begin(), name);
    }
  }

  Table<SubgraphIndex, std::vector<Alias>> aliases(plan.subgraphs.size());
  for (const SubgraphIndex stage : aliases.indices()) {
    for (const OutputPort& output : plan.subgraphs[stage].outputs) {
      const Sources& own = sources[stage][aliases[stage].size()];
      Alias& alias = aliases[stage].emplace_back();
      if (output.is_result) {
        alias.output = output.name;
      } else if (own.size() == 1 && owners.contains(*own.begin())) {
        alias.output = owners.at(*own.begin());
      }
      for (const Source& source : own) {
        if (!source.is_made() && !output.is_result) {
          alias.inputs.insert(source.input);
        }
      }
    }
  }
  return aliases;
}

}  // namespace stagewise
