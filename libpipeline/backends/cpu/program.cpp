#include "libpipeline/backends/cpu/program.hpp"

#include <algorithm>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/specialised.hpp"

namespace stagewise::cpu {
namespace {

/// Of the kernel that has just been scheduled.
NodeWork work_of(const Graph& graph, const Scheduler& scheduler,
                 const std::vector<OperationIndex>& group) {
  NodeWork work{.flops = flops_of(graph, group, scheduler.facts())};
  for (const OperandIndex output : scheduler.operation(group.back()).outputs) {
    const ElementType type = scheduler.fact(output).type;
    const Shape& shape = scheduler.shape(output);
    work.outputs.push_back(
        {type, shape, scheduler.layout(output), checked_byte_count(type, shape)});
  }
  return work;
}

/// Padding and biases add a little.
std::int64_t packed_bytes(const Graph& graph, const std::vector<Match>& matches) {
  std::int64_t bytes = 0;
  for (const Match& match : matches) {
    bytes += match.packed ? std::ssize(graph.constant(match.packed)->bytes()) : 0;
  }
  return bytes + bytes / 16;
}

class CpuProgram : public Program {
 public:
  CpuProgram(Graph graph, std::vector<PortUse> uses, Compilation& compilation)
      : graph_(std::move(graph)),
        flow_(graph_),
        uses_(std::move(uses)),
        workspaces_(compilation.workspaces),
        first_node_(compilation.nodes),
        weight_bytes_(weight_bytes_of(graph_)) {
    const Links links(graph_);
    Table<OperandIndex, std::size_t> times_packed(graph_.names.size());
    const std::vector<Match> matches = match_kernels(graph_, flow_);
    Packing packing(compilation.tuning, packed_bytes(graph_, matches));
    for (const Match& match : matches) {
      const Operation& head = graph_.operations[match.operations.front()];
      const auto context = [&] { return head.label() + ": "; };
      kernels_.push_back({match.operations, match.rule,
                          with_context(context, [&] { return match.build(packing); })});
      weight_bytes_ += transformed_bytes(Call(head, graph_.facts), compilation.tuning);
      // Its shape stays, which is all that the shape rules need.
      const OperandIndex weights = match.packed;
      if (weights && ++times_packed[weights] == links.consumers[weights].size() &&
          !links.is_output[weights]) {
        graph_.facts[weights].value = {};
      }
    }
    compilation.nodes += kernels_.size();
    for (const OperandIndex input : graph_.inputs) {
      steer_.push_back(flow_.steers(input));
    }
  }

  std::vector<Value> run(const std::vector<Value>& values,
                         const RunContext& context) const override {
    return run_into(values, {}, context);
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    std::vector<Tensor> inputs;
    inputs.reserve(values.size());
    for (const Value& value : values) {
      inputs.push_back(to_host(std::get<Tensor>(value)));
    }
    NodeLog* const log = context.log();
    const std::shared_ptr<const Schedule> schedule = schedule_for(inputs, log != nullptr);
    if (log == nullptr) {
      return schedule->run(inputs, destinations, *workspaces_, context);
    }
    std::vector<std::chrono::nanoseconds> times(kernels_.size());
    std::vector<Value> outputs = schedule->run(inputs, destinations, *workspaces_, context, times);
    log->record(first_node_, times, schedule->work,
                static_cast<std::int64_t>(schedule->workspace_bytes));
    return outputs;
  }

  ProgramInfo describe() const override {
    ProgramInfo info{.weight_bytes = weight_bytes_};
    info.inputs = graph_.names_of(graph_.inputs);
    info.outputs = graph_.names_of(graph_.outputs);
    for (const Built& built : kernels_) {
      info.nodes.push_back(NodeInfo::of(graph_, built.operations, built.rule));
    }
    for (const OperationIndex index : graph_.operations.indices()) {
      if (const Operation& operation = graph_.operations[index]; flow_.includes(index)) {
        info.removed.push_back(
            {operation.name, operation.type, RemovedOperation::Reason::ShapeOnly});
      }
    }
    return info;
  }

  bool is_predictable() const override { return true; }

 private:
  struct Built {
    std::vector<OperationIndex> operations;
    std::string_view rule;
    Kernel kernel;
  };

  std::shared_ptr<const Schedule> schedule_for(const std::vector<Tensor>& inputs,
                                               bool is_profiled) const {
    return schedules_.find(key_of(inputs, steer_) + static_cast<char>(is_profiled),
                           [&] { return specialise(inputs, is_profiled); });
  }

  Schedule specialise(const std::vector<Tensor>& inputs, bool is_profiled) const {
    std::vector<Fact> facts;
    std::vector<Layout> layouts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      facts.push_back(steer_[port] ? Fact::of(to_row_major(input).clone())
                                   : Fact{input.type(), input.shape()});
      layouts.push_back(storage_of(input).layout);
    }
    Scheduler scheduler(graph_, flow_.resolve(graph_, std::move(facts)), layouts);
    std::vector<NodeWork> work;
    for (const Built& built : kernels_) {
      with_context([&] { return graph_.operations[built.operations.front()].label() + ": "; },
                   [&] { schedule_kernel(scheduler, built); });
      if (is_profiled) {
        work.push_back(work_of(graph_, scheduler, built.operations));
      }
      scheduler.next_kernel();
    }
    scheduler.add_outputs(uses_);
    if (is_profiled) {
      auto entry = work.begin();
      for (std::string& implementation : scheduler.implementations()) {
        (entry++)->implementation = std::move(implementation);
      }
    }
    Schedule schedule = std::move(scheduler).finish();
    if (is_profiled) {
      schedule.work = std::make_shared<const std::vector<NodeWork>>(std::move(work));
    }
    return schedule;
  }

  /// No kernel is asked for results that are all empty.
  void schedule_kernel(Scheduler& scheduler, const Built& built) const {
    const std::vector<OperandIndex>& outputs = graph_.operations[built.operations.back()].outputs;
    const auto is_empty = [&](OperandIndex output) {
      return element_count(scheduler.shape(output)) == 0;
    };
    if (!std::ranges::all_of(outputs, is_empty)) {
      built.kernel(scheduler);
      return;
    }
    for (const OperandIndex output : outputs) {
      scheduler.write(output, Layout::RowMajor);
    }
  }

  Graph graph_;
  ShapeFlow flow_;
  std::vector<PortUse> uses_;
  std::shared_ptr<Workspaces> workspaces_;
  std::size_t first_node_;
  std::int64_t weight_bytes_;
  std::vector<Built> kernels_;
  /// For each input, whether some shape depends on its value.
  std::vector<bool> steer_;
  Specialised<Schedule> schedules_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> outputs,
                                               Compilation& compilation) {
  return std::make_shared<CpuProgram>(std::move(graph), std::move(outputs), compilation);
}

}  // namespace stagewise::cpu
