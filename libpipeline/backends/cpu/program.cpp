#include "libpipeline/backends/cpu/program.hpp"

#include <algorithm>
#include <list>

#include "graph/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {
namespace {

constexpr std::size_t cached_schedules = 64;

class CpuProgram : public Program {
 public:
  CpuProgram(Graph graph, std::vector<PortUse> uses, std::shared_ptr<Workspaces> workspaces)
      : graph_(std::move(graph)),
        flow_(graph_),
        uses_(std::move(uses)),
        workspaces_(std::move(workspaces)) {
    const Links links(graph_);
    Table<OperandIndex, std::size_t> times_packed(graph_.names.size());
    for (const Match& match : match_kernels(graph_, flow_)) {
      const Operation& head = graph_.operations[match.operations.front()];
      const auto context = [&] { return head.label() + ": "; };
      kernels_.push_back({match.operations, with_context(context, match.build)});
      // Its shape stays, which is all that the shape rules need.
      const OperandIndex weights = match.packed;
      if (weights && ++times_packed[weights] == links.consumers[weights].size() &&
          !links.is_output[weights]) {
        graph_.facts[weights].value = {};
      }
    }
  }

  std::vector<Value> run(const std::vector<Value>& values,
                         const RunContext& context) const override {
    std::vector<Tensor> inputs;
    inputs.reserve(values.size());
    for (const Value& value : values) {
      inputs.push_back(to_host(std::get<Tensor>(value)));
    }
    return schedule_for(inputs)->run(inputs, *workspaces_, context);
  }

  bool is_predictable() const override { return true; }

 private:
  struct Built {
    std::vector<OperationIndex> operations;
    Kernel kernel;
  };

  struct Cached {
    std::string key;
    std::shared_ptr<const Schedule> schedule;
  };

  /// All that a schedule depends on: shapes, layouts, and the values that steer shapes.
  std::string key_of(const std::vector<Tensor>& inputs) const {
    std::string key;
    const auto append = [&](std::span<const std::byte> bytes) {
      key.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    };
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      key += {static_cast<char>(input.type()), static_cast<char>(storage_of(input).layout),
              static_cast<char>(input.shape().size())};
      append(std::as_bytes(std::span(input.shape())));
      if (flow_.steers(graph_.inputs[port])) {
        append(input.bytes());
      }
    }
    return key;
  }

  std::shared_ptr<const Schedule> schedule_for(const std::vector<Tensor>& inputs) const {
    std::string key = key_of(inputs);
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = std::ranges::find(cache_, key, &Cached::key); found != cache_.end()) {
        cache_.splice(cache_.begin(), cache_, found);
        return found->schedule;
      }
    }
    auto schedule = std::make_shared<const Schedule>(specialise(inputs));
    const std::lock_guard lock(mutex_);
    cache_.push_front({std::move(key), schedule});
    cache_.resize(std::min(cache_.size(), cached_schedules));
    return schedule;
  }

  Schedule specialise(const std::vector<Tensor>& inputs) const {
    std::vector<Fact> facts;
    std::vector<Layout> layouts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      facts.push_back(flow_.steers(graph_.inputs[port]) ? Fact::of(to_row_major(input).clone())
                                                        : Fact{input.type(), input.shape()});
      layouts.push_back(storage_of(input).layout);
    }
    Scheduler scheduler(graph_, flow_.resolve(graph_, std::move(facts)), layouts);
    for (const Built& built : kernels_) {
      with_context([&] { return graph_.operations[built.operations.front()].label() + ": "; },
                   [&] { schedule_kernel(scheduler, built); });
      scheduler.next_kernel();
    }
    return std::move(scheduler).finish(uses_);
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
  std::vector<Built> kernels_;
  mutable std::mutex mutex_;
  /// The most recently used first.
  mutable std::list<Cached> cache_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> outputs,
                                               std::shared_ptr<Workspaces> workspaces) {
  return std::make_shared<CpuProgram>(std::move(graph), std::move(outputs), std::move(workspaces));
}

}  // namespace stagewise::cpu
