#include "libpipeline/backends/cpu/segments.hpp"

#include <algorithm>
#include <set>

#include "graph/inference.hpp"
#include "graph/ops/registry.hpp"
#include "graph/strided.hpp"

namespace stagewise::cpu {
namespace {

using SharedProgram = std::shared_ptr<const Program>;

/// A graph of one break operation, which is evaluated plainly but for its bodies.
class BreakProgram : public Program {
 public:
  BreakProgram(Graph graph, const std::shared_ptr<Workspaces>& workspaces)
      : graph_(std::move(graph)),
        operation_(graph_.operations[OperationIndex(0)]),
        checks_shapes_(!find_operator(operation_)->facts) {
    for (const auto& entry : operation_.bodies()) {
      const Graph& body = *entry.second;
      const std::vector uses(body.outputs.size(), PortUse::Internal);
      bodies_[entry.first] = with_context([&] { return operation_.label() + ": "; },
                                          [&] { return compile_graph(body, uses, workspaces); });
    }
  }

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    Facts facts = graph_.facts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      facts[graph_.inputs[port]] = Fact::of(to_row_major(std::get<Tensor>(inputs[port])));
    }
    if (checks_shapes_) {
      infer_outputs(operation_, facts);
    }
    evaluate_outputs(operation_, facts, [&](std::string_view body, std::vector<Tensor> tensors) {
      return run_body(*bodies_.find(body)->second, std::move(tensors), context);
    });
    std::vector<Value> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const OperandIndex output : graph_.outputs) {
      outputs.emplace_back(std::move(facts[output].value));
    }
    return outputs;
  }

  bool is_predictable() const override { return bodies_.empty(); }

 private:
  static std::vector<Tensor> run_body(const Program& body, std::vector<Tensor> tensors,
                                      const RunContext& context) {
    if (context.is_stopped()) {
      fail("the run was stopped");
    }
    const std::vector<Value> outputs =
        body.run({std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())},
                 context);
    tensors.clear();
    for (const Value& output : outputs) {
      tensors.push_back(to_row_major(std::get<Tensor>(output)));
    }
    return tensors;
  }

  Graph graph_;
  const Operation& operation_;
  bool checks_shapes_;
  std::map<std::string, SharedProgram, std::less<>> bodies_;
};

/// Each break operation alone, and the runs of others between them.
std::vector<std::vector<OperationIndex>> split_at_breaks(const Graph& graph) {
  std::vector<std::vector<OperationIndex>> parts;
  bool follows_break = true;
  for (const OperationIndex operation : graph.operations.indices()) {
    const bool is_break = graph.operations[operation].is_break;
    if (std::exchange(follows_break, is_break) || is_break) {
      parts.emplace_back();
    }
    parts.back().push_back(operation);
  }
  return parts;
}

/// Runs programs in turn, and holds each value between them for as long as it is needed.
class SegmentedProgram : public Program {
 public:
  SegmentedProgram(const Graph& graph, const std::vector<PortUse>& uses,
                   const std::shared_ptr<Workspaces>& workspaces)
      : inputs_(graph.inputs), operands_(graph.names.size()) {
    const auto parts = split_at_breaks(graph);
    segments_.resize(parts.size());
    const Table<OperandIndex, bool> is_result = results_of(graph, uses);
    // From the last to the first, so that each part knows what is read after it.
    Table<OperandIndex, bool> is_read_later = Links(graph).is_output;
    for (std::size_t part = parts.size(); part-- > 0;) {
      Segment& segment = segments_[part] = ports_of(graph, parts[part], is_read_later);
      Graph own = extract(graph, parts[part], segment.inputs, segment.outputs);
      std::vector<PortUse> own_uses;
      for (const OperandIndex output : segment.outputs) {
        own_uses.push_back(is_result[output] ? PortUse::Result : PortUse::Internal);
      }
      segment.program = graph.operations[parts[part][0]].is_break
                            ? std::make_shared<BreakProgram>(std::move(own), workspaces)
                            : compile_program(std::move(own), own_uses, workspaces);
    }
    const Links links(graph);
    for (std::size_t port = 0; port < uses.size(); ++port) {
      const OperandIndex output = graph.outputs[port];
      const Operation* const producer =
          links.producer[output] ? &graph.operations[links.producer[output]] : nullptr;
      // Control flow and sequences hand on what they are given.
      const bool may_share = producer == nullptr || producer->is_break;
      outputs_.push_back(
          {output, graph.facts[output].value, may_share && uses[port] == PortUse::Result});
    }
  }

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    Table<OperandIndex, Tensor> values(operands_);
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      values[inputs_[port]] = std::get<Tensor>(inputs[port]);
    }
    std::vector<Value> arguments;
    for (const Segment& segment : segments_) {
      for (const OperandIndex input : segment.inputs) {
        arguments.emplace_back(values[input]);
      }
      std::vector<Value> made = segment.program->run(arguments, context);
      arguments.clear();
      for (std::size_t port = 0; port < made.size(); ++port) {
        values[segment.outputs[port]] = std::get<Tensor>(std::move(made[port]));
      }
      for (const OperandIndex spent : segment.last_read) {
        values[spent] = {};
      }
    }
    for (const Output& output : outputs_) {
      const Tensor& value = output.constant ? output.constant : values[output.operand];
      arguments.emplace_back(output.needs_copy ? to_row_major(value).clone() : value);
    }
    return arguments;
  }

  bool is_predictable() const override {
    return std::ranges::all_of(segments_,
                               [](const Segment& one) { return one.program->is_predictable(); });
  }

 private:
  struct Segment {
    std::vector<OperandIndex> inputs;
    std::vector<OperandIndex> outputs;
    std::vector<OperandIndex> last_read;
    SharedProgram program;
  };
  struct Output {
    OperandIndex operand;
    Tensor constant;
    bool needs_copy;
  };

  static Table<OperandIndex, bool> results_of(const Graph& graph,
                                              const std::vector<PortUse>& uses) {
    Table<OperandIndex, bool> is_result(graph.names.size());
    for (std::size_t port = 0; port < uses.size(); ++port) {
      is_result[graph.outputs[port]] = uses[port] == PortUse::Result;
    }
    return is_result;
  }

  /// Also marks the part's inputs as read later.
  static Segment ports_of(const Graph& graph, const std::vector<OperationIndex>& part,
                          Table<OperandIndex, bool>& is_read_later) {
    Segment segment;
    std::set<OperandIndex> known;
    for (const OperationIndex index : part) {
      for (const OperandIndex input : graph.operations[index].reads()) {
        if (graph.constant(input) == nullptr && known.insert(input).second) {
          segment.inputs.push_back(input);
        }
      }
      const std::vector<OperandIndex>& outputs = graph.operations[index].outputs;
      known.insert(outputs.begin(), outputs.end());
      std::ranges::copy_if(outputs, std::back_inserter(segment.outputs),
                           [&](OperandIndex output) -> bool { return is_read_later[output]; });
    }
    for (const OperandIndex input : segment.inputs) {
      if (!is_read_later[input]) {
        segment.last_read.push_back(input);
        is_read_later[input] = true;
      }
    }
    return segment;
  }

  std::vector<OperandIndex> inputs_;
  std::size_t operands_;
  std::vector<Segment> segments_;
  std::vector<Output> outputs_;
};

}  // namespace

SharedProgram compile_graph(Graph graph, const std::vector<PortUse>& outputs,
                            const std::shared_ptr<Workspaces>& workspaces) {
  // A body's inputs may be constants, containers or its outputs, none of which a schedule needs to
  // see.
  const Links links(graph);
  const auto is_special = [&](OperandIndex input) {
    return links.is_output[input] || graph.facts[input].is_container() || graph.constant(input);
  };
  if (std::any_of(graph.operations.begin(), graph.operations.end(),
                  std::mem_fn(&Operation::is_break)) ||
      std::ranges::any_of(graph.inputs, is_special)) {
    return std::make_shared<SegmentedProgram>(graph, outputs, workspaces);
  }
  return compile_program(std::move(graph), outputs, workspaces);
}

}  // namespace stagewise::cpu
