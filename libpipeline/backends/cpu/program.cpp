#include "libpipeline/backends/cpu/program.hpp"

#include <algorithm>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/steps/page_cache.hpp"
#include "libpipeline/backends/kernel_program.hpp"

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
  const auto bytes = sum_of<std::int64_t>(matches, [&](const Match& match) {
    return match.packed ? std::ssize(graph.constant(match.packed)->bytes()) : 0;
  });
  return bytes + bytes / 16;
}

class CpuProgram : public KernelProgram<Scheduler, Schedule> {
 public:
  CpuProgram(Graph graph, std::vector<PortUse> uses, Compilation& compilation)
      : KernelProgram(std::move(graph), std::move(uses)),
        workspaces_(compilation.workspaces),
        first_node_(compilation.nodes) {
    const std::vector<Match> matches = match_kernels(graph_, flow_);
    for (const Match& match : matches) {
      const Call head(graph_.operations[match.operations.front()], graph_.facts);
      weight_bytes_ += transformed_bytes(head, compilation.tuning);
    }
    Packing packing(compilation.tuning, packed_bytes(graph_, matches));
    build_kernels(matches, packing);
    compilation.nodes += kernels_.size();
    steer_ = mapped(graph_.inputs, [&](OperandIndex input) { return flow_.steers(input); });
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override try {
    const auto inputs =
        mapped(values, [&](const Value& value) { return to_host(std::get<Tensor>(value)); });
    NodeLog* const log = context.log();
    const auto schedule =
        schedules_.find(key_of(inputs, steer_) + static_cast<char>(log != nullptr),
                        [&] { return specialise(inputs, log != nullptr); });
    return run_logged(*schedule, log, first_node_, [&](auto times) {
      return schedule->run(inputs, destinations, *workspaces_, context, times);
    });
  } catch (const CacheMiss&) {
    return {graph_.outputs.size(), Skipped()};
  }

  bool is_predictable() const override { return true; }

 private:
  bool is_shape_only(OperationIndex index) const override { return flow_.includes(index); }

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
    schedule_kernels(scheduler, [&](const Built& built, const std::vector<OperandIndex>& outputs) {
      schedule_kernel(scheduler, built, outputs);
      if (is_profiled) {
        work.push_back(work_of(graph_, scheduler, built.operations));
      }
    });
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
  static void schedule_kernel(Scheduler& scheduler, const Built& built,
                              const std::vector<OperandIndex>& outputs) {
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

  std::shared_ptr<Workspaces> workspaces_;
  std::size_t first_node_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> outputs,
                                               Compilation& compilation) {
  return std::make_shared<CpuProgram>(std::move(graph), std::move(outputs), compilation);
}

}  // namespace stagewise::cpu
