#include "libpipeline/planning/ranks.hpp"

#include <set>

namespace stagewise {
namespace {

using Ranks = std::map<std::string, std::size_t>;

Ranks stated_ranks(const Partition& partition, const std::map<std::string, Fact>& annotations) {
  Ranks ranks;
  for (const auto& [name, fact] : annotations) {
    if (fact.shape) {
      ranks[name] = fact.shape->size();
    }
  }
  // Exporters often name a result of control flow through an Identity.
  for (const Graph& graph : partition.graphs) {
    for (const Operation& operation : graph.operations) {
      if (operation.is("Identity") && ranks.contains(graph.names[operation.outputs[0]])) {
        ranks.emplace(graph.names[operation.inputs[0]], ranks[graph.names[operation.outputs[0]]]);
      }
    }
  }
  return ranks;
}

Ranks observed_ranks(const Report& report) {
  Ranks ranks;
  const auto note = [&](const Report::Value& value) {
    if (value.shape) {
      ranks[value.name] = value.shape->size();
    }
  };
  for (const Report::Transfer& transfer : report.transfers) {
    note(transfer.value);
  }
  for (const Report::Edge& edge : report.edges) {
    note(edge.value);
  }
  return ranks;
}

/// The model's own inputs are left as they are, so that the parts take all that it does.
std::vector<std::string> apply_ranks(Partition& partition, const Ranks& ranks) {
  std::set<std::string> unknown;
  for (Graph& graph : partition.graphs) {
    std::vector<OperandIndex> ports = graph.inputs;
    ports.insert(ports.end(), graph.outputs.begin(), graph.outputs.end());
    for (const OperandIndex port : ports) {
      Fact& fact = graph.facts[port];
      const std::string& name = graph.names[port];
      if (fact.shape || fact.is_container() || partition.plan.inputs.contains(name)) {
        continue;
      }
      if (ranks.contains(name)) {
        fact.shape = Shape(ranks.at(name), free_size);
      } else {
        unknown.insert(name);
      }
    }
  }
  return {unknown.begin(), unknown.end()};
}

}  // namespace

std::vector<std::string> fill_in_ranks(Partition& partition,
                                       const std::map<std::string, Fact>& annotations,
                                       const std::function<Report()>& observe) {
  const std::vector<std::string> unknown =
      apply_ranks(partition, stated_ranks(partition, annotations));
  return unknown.empty() || !observe ? unknown : apply_ranks(partition, observed_ranks(observe()));
}

}  // namespace stagewise
