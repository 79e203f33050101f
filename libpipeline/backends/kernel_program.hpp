#pragma once

#include "graph/backend/backend.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/ops/inference.hpp"
#include "libpipeline/backends/specialised.hpp"

/// The skeleton of the cpu and cuda backends' programs.
namespace stagewise {

/// A graph as a list of kernels, which are built once. For each set of input shapes that it meets,
/// the kernels add their steps to a `Scheduler`, and runs then follow the finished `Schedule`.
template <typename Scheduler, typename Schedule>
class KernelProgram : public BufferProgram {
 public:
  ProgramInfo describe() const final {
    ProgramInfo info{.inputs = graph_.names_of(graph_.inputs),
                     .outputs = graph_.names_of(graph_.outputs),
                     .weight_bytes = weight_bytes_};
    info.nodes = mapped(kernels_, [&](const Built& built) {
      return NodeInfo::of(graph_, built.operations, built.rule);
    });
    for (const OperationIndex index : graph_.operations.indices()) {
      if (const Operation& operation = graph_.operations[index]; is_shape_only(index)) {
        info.removed.push_back(
            {operation.name, operation.type, RemovedOperation::Reason::ShapeOnly});
      }
    }
    return info;
  }

 protected:
  struct Built {
    std::vector<OperationIndex> operations;
    std::string_view rule;
    std::function<void(Scheduler&)> kernel;
  };

  KernelProgram(Graph graph, std::vector<PortUse> uses)
      : graph_(std::move(graph)), uses_(std::move(uses)) {}

  /// Whether the operation is evaluated when a schedule is made, and so has no kernel.
  virtual bool is_shape_only(OperationIndex index) const = 0;

  /// Frees each weight once all the kernels that read it have their own copies. Its shape stays,
  /// which is all that the shape rules need.
  void build_kernels(const auto& matches, auto& setting) {
    const Links links(graph_);
    Table<OperandIndex, std::size_t> times_packed(graph_.names.size());
    for (const auto& match : matches) {
      kernels_.push_back({match.operations, match.rule, with_context(naming(match.operations), [&] {
                            return match.build(setting);
                          })});
      const auto release = [&](OperandIndex weights) {
        if (const Tensor* const value = graph_.constant(weights)) {
          MappedFile::evict(value->bytes());  // Tied embeddings still read a little of it.
        }
        if (weights && ++times_packed[weights] == links.consumers[weights].size() &&
            !links.is_output[weights]) {
          graph_.facts[weights].value = {};
        }
      };
      release(match.packed);
      if constexpr (requires { match.also_packed; }) {
        std::ranges::for_each(match.also_packed, release);
      }
    }
  }

  /// Has `add` put each kernel into the schedule, and names the kernel in its errors.
  void schedule_kernels(Scheduler& scheduler, const auto& add) const {
    for (const Built& built : kernels_) {
      with_context(naming(built.operations),
                   [&] { add(built, graph_.operations[built.operations.back()].outputs); });
      scheduler.next_kernel();
    }
  }

  /// Calls `run` with a place for each kernel's time, or with none unless there is a log.
  std::vector<Value> run_logged(const Schedule& schedule, NodeLog* log, std::size_t first_node,
                                const auto& run) const {
    std::vector<std::chrono::nanoseconds> times(log != nullptr ? kernels_.size() : 0);
    std::vector<Value> outputs = run(std::span(times));
    if (log != nullptr) {
      log->record(first_node, times, schedule.work,
                  static_cast<std::int64_t>(schedule.workspace_bytes));
    }
    return outputs;
  }

  Graph graph_;
  ShapeFlow flow_{graph_};
  std::vector<PortUse> uses_;
  std::int64_t weight_bytes_ = weight_bytes_of(graph_);
  /// For each input, whether a schedule depends on its value.
  std::vector<bool> steer_;
  std::vector<Built> kernels_;
  Specialised<Schedule> schedules_;

 private:
  std::function<std::string()> naming(const std::vector<OperationIndex>& operations) const {
    return [&head = graph_.operations[operations.front()]] { return head.label() + ": "; };
  }
};

}  // namespace stagewise
