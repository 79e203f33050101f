#include "libpipeline/backends/cpu/segments.hpp"

#include <algorithm>
#include <functional>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/break_program.hpp"
#include "libpipeline/backends/segment.hpp"

namespace stagewise::cpu {
namespace {

using SharedProgram = std::shared_ptr<const Program>;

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

/// One that is in its destination already is the caller's own.
Tensor own_copy(const Tensor& value, const Tensor& destination) {
  Tensor ordered = to_row_major(value);
  const bool is_there = value.size() > 0 && ordered.bytes().data() == destination.bytes().data();
  return is_there ? ordered : ordered.clone();
}

/// Runs programs in turn, and holds each value between them for as long as it is needed.
class SegmentedProgram : public BufferProgram {
 public:
  SegmentedProgram(const Graph& graph, const std::vector<PortUse>& uses, Compilation& compilation)
      : inputs_(graph.inputs),
        input_names_(graph.names_of(graph.inputs)),
        output_names_(graph.names_of(graph.outputs)),
        operands_(graph.names.size()) {
    const Table<OperandIndex, bool> is_result = results_of(graph, uses);
    for (const Segment& segment : segments_of(graph, split_at_breaks(graph))) {
      Graph own = extract(graph, segment.operations, segment.inputs, segment.outputs);
      const auto own_uses = mapped(segment.outputs, [&](OperandIndex output) {
        return is_result[output] ? PortUse::Result : PortUse::Internal;
      });
      segments_.push_back({segment, graph.operations[segment.operations[0]].is_break
                                        ? compile_break(std::move(own), compilation)
                                        : compile_program(std::move(own), own_uses, compilation)});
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

  std::vector<Value> run_into(const std::vector<Value>& inputs,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    Table<OperandIndex, Tensor> values(operands_);
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      values[inputs_[port]] = std::get<Tensor>(inputs[port]);
    }
    std::vector<Value> arguments;
    for (const CompiledSegment& segment : segments_) {
      for (const OperandIndex input : segment.inputs) {
        arguments.emplace_back(values[input]);
      }
      std::vector<Value> made =
          segment.program->run_into(arguments, destinations_of(segment, destinations), context);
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
      const std::size_t port = arguments.size();
      const Tensor destination = port < destinations.size() ? destinations[port] : Tensor();
      arguments.emplace_back(output.needs_copy ? own_copy(value, destination) : value);
    }
    return arguments;
  }

  bool is_predictable() const override {
    return std::ranges::all_of(
        segments_, [](const CompiledSegment& one) { return one.program->is_predictable(); });
  }

  ProgramInfo describe() const override {
    ProgramInfo info{.inputs = input_names_, .outputs = output_names_};
    for (const CompiledSegment& segment : segments_) {
      info.append(segment.program->describe());
    }
    return info;
  }

 private:
  struct CompiledSegment : Segment {
    SharedProgram program;
  };
  struct Output {
    OperandIndex operand;
    Tensor constant;
    bool needs_copy;
  };

  std::vector<Tensor> destinations_of(const Segment& segment, std::span<const Tensor> all) const {
    std::vector<Tensor> own(all.empty() ? 0 : segment.outputs.size());
    for (std::size_t port = 0; port < own.size(); ++port) {
      const std::size_t outer =
          std::ranges::find(outputs_, segment.outputs[port], &Output::operand) - outputs_.begin();
      own[port] = outer < all.size() ? all[outer] : Tensor();
    }
    return own;
  }

  static Table<OperandIndex, bool> results_of(const Graph& graph,
                                              const std::vector<PortUse>& uses) {
    Table<OperandIndex, bool> is_result(graph.names.size());
    for (std::size_t port = 0; port < uses.size(); ++port) {
      is_result[graph.outputs[port]] = uses[port] == PortUse::Result;
    }
    return is_result;
  }

  std::vector<OperandIndex> inputs_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
  std::size_t operands_;
  std::vector<CompiledSegment> segments_;
  std::vector<Output> outputs_;
};

}  // namespace

SharedProgram compile_graph(Graph graph, const std::vector<PortUse>& outputs,
                            Compilation& compilation) {
  // A body's inputs may be constants, containers or its outputs, none of which a schedule needs to
  // see.
  const Links links(graph);
  const auto is_special = [&](OperandIndex input) {
    return links.is_output[input] || graph.facts[input].is_container() || graph.constant(input);
  };
  const auto is_text = [&](OperandIndex output) {
    return graph.facts[output].type == ElementType::String;
  };
  if (std::ranges::any_of(graph.outputs, is_text) ||
      std::ranges::any_of(graph.operations, std::mem_fn(&Operation::is_break)) ||
      std::ranges::any_of(graph.inputs, is_special)) {
    return std::make_shared<SegmentedProgram>(graph, outputs, compilation);
  }
  return compile_program(std::move(graph), outputs, compilation);
}

}  // namespace stagewise::cpu
