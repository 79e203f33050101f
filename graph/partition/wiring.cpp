#include "graph/partition/wiring.hpp"

#include "graph/plan/aliases.hpp"

namespace stagewise {
namespace {

class Wiring {
 public:
  Wiring(const Graph& graph, const std::vector<Part>& parts)
      : graph_(graph),
        parts_(parts),
        home_(graph.names.size()),
        readers_(graph.names.size()),
        inputs_(parts.size()),
        outputs_(parts.size()),
        is_result_(graph.names.size()) {
    for (const SubgraphIndex part : inputs_.indices()) {
      for (const OperationIndex operation : parts[part.position()].operations) {
        add_operation(part, graph.operations[operation]);
      }
    }
    for (const OperandIndex output : graph.outputs) {
      add_result(output);
    }
    for (const OperandIndex operand : graph.names.indices()) {
      if (home_[operand] && (is_result_[operand] || !consumers(operand).empty())) {
        outputs_[home_[operand]].push_back(operand);
      }
    }
  }

  Partition partition() const {
    Partition result;
    result.plan.removed = graph_.removed;
    for (const OperandIndex input : graph_.inputs) {
      result.plan.inputs[graph_.names[input]] = readers_[input];
    }
    for (const SubgraphIndex index : inputs_.indices()) {
      const Part& part = parts_[index.position()];
      Subgraph subgraph{.backend = part.backend,
                        .inputs = graph_.names_of(inputs_[index]),
                        .estimated_seconds = part.estimated_seconds,
                        .reasons = part.reasons};
      subgraph.nodes = mapped(part.operations, [&](OperationIndex operation) {
        return graph_.operations[operation].name;
      });
      Graph own = extract(graph_, part.operations, inputs_[index], outputs_[index]);
      const auto origins = origins_of_ports(own);
      for (const OperandIndex output : outputs_[index]) {
        if (is_result_[output]) {
          result.plan.outputs[graph_.names[output]] = {index, subgraph.outputs.size()};
        }
        subgraph.outputs.push_back({graph_.names[output], consumers(output), is_result_[output],
                                    origins[subgraph.outputs.size()]});
      }
      result.plan.subgraphs.add(std::move(subgraph));
      result.graphs.add(std::move(own));
    }
    return result;
  }

 private:
  void add_operation(SubgraphIndex part, const Operation& operation) {
    for (const OperandIndex operand : operation.reads()) {
      read(part, operand);
    }
    for (const OperandIndex operand : operation.outputs) {
      home_[operand] = part;
    }
  }

  /// A result that no operation computes passes through the last part.
  void add_result(OperandIndex output) {
    is_result_[output] = true;
    if (!home_[output]) {
      const SubgraphIndex last(parts_.size() - 1);
      read(last, output);
      home_[output] = last;
    }
  }

  /// Parts are added in order, so a part that reads the operand already is its last reader.
  void read(SubgraphIndex part, OperandIndex operand) {
    std::vector<Port>& readers = readers_[operand];
    const bool has_port = !readers.empty() && readers.back().subgraph == part;
    if (!has_port && home_[operand] != part && graph_.constant(operand) == nullptr) {
      readers.push_back({part, inputs_[part].size()});
      inputs_[part].push_back(operand);
    }
  }

  /// The readers of a global input are fed by the coordinator, even where it is a result too.
  std::vector<Port> consumers(OperandIndex operand) const {
    const std::vector<Port>& readers = readers_[operand];
    const bool passes_through = !readers.empty() && readers.back().subgraph == home_[operand];
    return passes_through ? std::vector<Port>() : readers;
  }

  const Graph& graph_;
  const std::vector<Part>& parts_;
  /// The part that an operand comes out of.
  Table<OperandIndex, SubgraphIndex> home_;
  Table<OperandIndex, std::vector<Port>> readers_;
  Table<SubgraphIndex, std::vector<OperandIndex>> inputs_;
  Table<SubgraphIndex, std::vector<OperandIndex>> outputs_;
  Table<OperandIndex, bool> is_result_;
};

}  // namespace

Partition wire(const Graph& graph, const std::vector<Part>& parts) {
  return Wiring(graph, parts).partition();
}

}  // namespace stagewise
