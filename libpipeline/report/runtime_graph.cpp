// Joins what each stage's program tells of itself into one graph.

#include <unordered_map>

#include "graph/plan/order.hpp"
#include "libpipeline/report/assemble.hpp"

namespace stagewise {
namespace {

using StageRecord = Recording::StageRecord;

Report::Value value_of(std::string name, const TensorNote& last, std::int64_t all_bytes,
                       std::uint64_t count) {
  Report::Value value{std::move(name)};
  if (count > 0) {
    value.type = last.type;
    value.shape = last.shape;
    value.layout = last.layout == Layout::RowMajor ? "row_major" : "channels_last";
    value.bytes = all_bytes / static_cast<std::int64_t>(count);
  }
  return value;
}

Report::Value value_of(const std::string& name, const Recording::PortTally& port) {
  return value_of(name, port.last, port.bytes, port.count);
}

Report::Node node_of(const NodeInfo& info, const NodeLog::Tally& tally) {
  Report::Node node{.name = info.names.front(),
                    .original_names = info.names,
                    .original_types = info.types,
                    .implementation = info.implementation,
                    .within = info.within,
                    .calls = tally.calls,
                    .seconds = seconds_in(tally.time),
                    .flops = tally.flops};
  if (tally.last && !tally.last->implementation.empty()) {
    node.implementation = tally.last->implementation;
  }
  for (std::size_t output = 0; output < info.outputs.size(); ++output) {
    const NodeInfo::Output& declared = info.outputs[output];
    node.outputs.push_back(tally.last ? value_of(declared.name, tally.last->outputs[output],
                                                 tally.bytes[output], tally.calls)
                                      : Report::Value{declared.name, declared.type});
  }
  return node;
}

/// For a program that does not describe itself, such as a user's function.
Report::Node whole_stage(const Subgraph& subgraph, const StageRecord& record) {
  Report::Node node{.name = subgraph.nodes.empty() ? subgraph.backend : subgraph.nodes.front(),
                    .original_names = subgraph.nodes,
                    .implementation = subgraph.backend,
                    .calls = record.calls,
                    .seconds = seconds_in(record.counts.busy)};
  node.original_types.assign(subgraph.nodes.size(), subgraph.backend);
  for (std::size_t port = 0; port < subgraph.outputs.size(); ++port) {
    node.outputs.push_back(value_of(subgraph.outputs[port].name, record.outputs[port]));
  }
  return node;
}

class Joiner {
 public:
  Joiner(const Recording::PlanRecord& record, Report& report)
      : plan_(*record.plan), stages_(record.stages), report_(report) {
    for (const Subgraph& subgraph : plan_.subgraphs) {
      arriving_.add(Sources(subgraph.inputs.size()));
    }
    for (const auto& [name, ports] : plan_.inputs) {
      for (const Port& port : ports) {
        const Recording::PortTally& seen = stages_[port.subgraph].inputs[port.index];
        arriving_[port.subgraph][port.index].emplace().value = value_of(name, seen);
      }
    }
  }

  void add_all() {
    add_removed(plan_.removed);
    for (const SubgraphIndex stage : order_subgraphs(plan_)) {
      const ProgramInfo& program = *stages_[stage].program;
      const Sources leaving = program.outputs.empty() ? add_whole(stage) : add_nodes(stage);
      for (std::size_t port = 0; port < leaving.size(); ++port) {
        send(stage, port, leaving[port]);
      }
      add_removed(program.removed);
    }
  }

 private:
  /// Edges that lack their end. A value that no node makes, such as a constant, has none.
  using Sources = std::vector<std::optional<Report::Edge>>;

  std::size_t add(SubgraphIndex stage, Report::Node node) {
    node.stage = stage.position();
    report_.nodes.push_back(std::move(node));
    return report_.nodes.size() - 1;
  }

  Report::Edge output_of(std::size_t node, std::size_t output) const {
    return {node, std::nullopt, output, report_.nodes[node].outputs[output]};
  }

  void connect(const std::optional<Report::Edge>& source, std::optional<std::size_t> reader) {
    if (source) {
      report_.edges.emplace_back(*source).to = reader;
    }
  }

  Sources add_whole(SubgraphIndex stage) {
    const std::size_t node = add(stage, whole_stage(plan_.subgraphs[stage], stages_[stage]));
    for (const auto& source : arriving_[stage]) {
      connect(source, node);
    }
    Sources leaving(plan_.subgraphs[stage].outputs.size());
    for (std::size_t port = 0; port < leaving.size(); ++port) {
      leaving[port] = output_of(node, port);
    }
    return leaving;
  }

  Sources add_nodes(SubgraphIndex stage) {
    const ProgramInfo& program = *stages_[stage].program;
    std::unordered_map<std::string, std::optional<Report::Edge>> made;
    for (std::size_t port = 0; port < program.inputs.size(); ++port) {
      made[program.inputs[port]] = arriving_[stage][port];
    }
    const NodeLog::Totals totals = stages_[stage].log->totals();
    for (std::size_t own = 0; own < program.nodes.size(); ++own) {
      const NodeInfo& info = program.nodes[own];
      const std::size_t node = add(stage, node_of(info, totals.nodes[own]));
      for (const std::string& input : info.inputs) {
        connect(made[input], node);
      }
      for (std::size_t output = 0; output < info.outputs.size(); ++output) {
        made[info.outputs[output].name] = output_of(node, output);
      }
    }
    Sources leaving =
        mapped(program.outputs, [&](const std::string& output) { return made[output]; });
    return leaving;
  }

  void send(SubgraphIndex stage, std::size_t port, std::optional<Report::Edge> source) {
    const OutputPort& output = plan_.subgraphs[stage].outputs[port];
    for (const Port& consumer : output.consumers) {
      arriving_[consumer.subgraph][consumer.index] = source;
      const Recording::PortTally& seen = stages_[consumer.subgraph].inputs[consumer.index];
      report_.transfers.push_back({stage.position(), consumer.subgraph.position(),
                                   value_of(output.name, seen), seen.count});
    }
    if (output.is_result && source) {
      source->value.name = output.name;
      connect(source, std::nullopt);
    }
  }

  void add_removed(const std::vector<RemovedOperation>& operations) {
    using Reason = RemovedOperation::Reason;
    for (const auto& [name, type, reason] : operations) {
      report_.optimised_out.push_back({name, type,
                                       reason == Reason::Constant    ? "constant"
                                       : reason == Reason::ShapeOnly ? "shape"
                                       : reason == Reason::Inlined   ? "inlined"
                                                                     : "unused"});
    }
  }

  const Plan& plan_;
  const Table<SubgraphIndex, StageRecord>& stages_;
  Report& report_;
  /// By input port.
  Table<SubgraphIndex, Sources> arriving_;
};

}  // namespace

void add_runtime_graph(const Recording::PlanRecord& record, Report& report) {
  Joiner(record, report).add_all();
}

}  // namespace stagewise
