#include "libpipeline/backends/cuda/program.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/cuda/schedule/lane.hpp"
#include "libpipeline/backends/specialised.hpp"

namespace stagewise::cuda {
namespace {

/// Smaller constants are mostly shapes and scalars, which are uploaded only if a kernel reads them.
constexpr std::int64_t least_weight_elements = 64;

/// The lanes that no run has.
class Lanes {
 public:
  explicit Lanes(int device) : device_(device) {}

  std::shared_ptr<Lane> lease() {
    std::unique_ptr<Lane> lane;
    {
      const std::lock_guard lock(mutex_);
      if (!idle_.empty()) {
        lane = std::move(idle_.back());
        idle_.pop_back();
      }
    }
    lane = lane ? std::move(lane) : std::make_unique<Lane>(device_);
    ++leased_;
    return {lane.release(), [this](Lane* returned) {
              const std::lock_guard lock(mutex_);
              idle_.emplace_back(returned);
              --leased_;
            }};
  }

  int leased() const { return leased_; }

 private:
  int device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
  std::atomic<int> leased_ = 0;
};

class CudaProgram : public Program {
 public:
  CudaProgram(Graph graph, std::vector<PortUse> uses, Precision precision, int device)
      : graph_(std::move(graph)),
        uses_(std::move(uses)),
        arithmetic_(precision),
        device_(device),
        lanes_(device),
        weight_bytes_(weight_bytes_of(graph_)) {
    const OnDevice current(device_);
    const Links links(graph_);
    Table<OperandIndex, std::size_t> times_packed(graph_.names.size());
    for (const Match& match : match_kernels(graph_)) {
      kernels_.push_back(
          {match.operations, match.rule,
           with_context(context_of(match.operations), [&] { return match.build(arithmetic_); })});
      if (match.packed && ++times_packed[match.packed] == links.consumers[match.packed].size()) {
        graph_.facts[match.packed].value = {};
      }
    }
    for (const OperandIndex operand : graph_.names.indices()) {
      if (const Tensor& value = graph_.facts[operand].value;
          value.size() >= least_weight_elements) {
        weights_.emplace(operand, value);
      }
    }
  }

  CudaProgram(const CudaProgram&) = delete;
  CudaProgram& operator=(const CudaProgram&) = delete;
  ~CudaProgram() override {
    try {
      while_ending_.emplace(device_);
    } catch (const Error&) {
      return;  // The driver has shut down, and taken all with it.
    }
  }

  std::vector<Value> run(const std::vector<Value>& values,
                         const RunContext& context) const override {
    return run_into(values, {}, context);
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    const OnDevice current(device_);
    const std::shared_ptr<Lane> lane = lanes_.lease();
    std::vector<Tensor> inputs(values.size());
    std::vector<bool> steer(values.size());
    for (std::size_t port = 0; port < values.size(); ++port) {
      steer[port] =
          graph_.facts[graph_.inputs[port]].follows_shapes || flow_.steers(graph_.inputs[port]);
      inputs[port] = steer[port] ? to_row_major(std::get<Tensor>(values[port]))
                                 : std::get<Tensor>(values[port]);
    }
    const auto schedule =
        schedules_.find(key_of(inputs, steer), [&] { return specialise(inputs, steer, *lane); });

    NodeLog* const log = context.log();
    std::vector<std::chrono::nanoseconds> times(log != nullptr ? kernels_.size() : 0);
    std::vector<Value> outputs =
        lane->run({schedule, inputs, uses_, destinations, times, lanes_.leased() == 1});
    if (log != nullptr) {
      log->record(0, times, schedule->work, static_cast<std::int64_t>(schedule->workspace_bytes));
    }
    return outputs;
  }

  ProgramInfo describe() const override {
    ProgramInfo info{.inputs = graph_.names_of(graph_.inputs),
                     .outputs = graph_.names_of(graph_.outputs),
                     .weight_bytes = weight_bytes_};
    for (const Built& built : kernels_) {
      info.nodes.push_back(NodeInfo::of(graph_, built.operations, built.rule));
    }
    for (const Operation& operation : graph_.operations) {
      if (follows_shapes(graph_, operation)) {
        info.removed.push_back(
            {operation.name, operation.type, RemovedOperation::Reason::ShapeOnly});
      }
    }
    return info;
  }

 private:
  struct Built {
    std::vector<OperationIndex> operations;
    std::string_view rule;
    Kernel kernel;
  };

  std::function<std::string()> context_of(const std::vector<OperationIndex>& operations) const {
    return [&head = graph_.operations[operations.front()]] { return head.label() + ": "; };
  }

  /// Whatever follows from shapes is worked out here, on the host.
  Facts resolve(const std::vector<Tensor>& inputs, const std::vector<bool>& steer) const {
    Facts facts = graph_.facts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      facts[graph_.inputs[port]] =
          steer[port] ? Fact::of(input.clone()) : Fact{input.type(), input.shape()};
    }
    for (const Operation& operation : graph_.operations) {
      infer_outputs(operation, facts);
      if (follows_shapes(graph_, operation)) {
        evaluate_outputs(operation, facts);
      }
    }
    return facts;
  }

  Schedule specialise(const std::vector<Tensor>& inputs, const std::vector<bool>& steer,
                      const Lane& lane) const {
    std::vector<Layout> layouts(inputs.size());
    std::ranges::transform(inputs, layouts.begin(),
                           [](const Tensor& input) { return storage_of(input).layout; });
    Scheduler scheduler({graph_, weights_, arithmetic_, lane.cudnn(), lane.blas()},
                        resolve(inputs, steer), layouts);
    std::vector<NodeWork> work;
    for (const Built& built : kernels_) {
      with_context(context_of(built.operations), [&] { schedule_kernel(scheduler, built); });
      work.push_back({.flops = flops_of(graph_, built.operations, scheduler.facts())});
      for (const OperandIndex output : graph_.operations[built.operations.back()].outputs) {
        const Array made = scheduler.at(output);
        work.back().outputs.push_back(
            {made.type, made.shape,
             made.is_in(Layout::RowMajor) || !made.is_in(Layout::ChannelsLast)
                 ? Layout::RowMajor
                 : Layout::ChannelsLast,
             static_cast<std::int64_t>(made.bytes())});
      }
      scheduler.next_kernel();
    }
    Schedule schedule = std::move(scheduler).finish(uses_);
    schedule.work = std::make_shared<const std::vector<NodeWork>>(std::move(work));
    return schedule;
  }

  /// No kernel is asked for one result that is empty.
  void schedule_kernel(Scheduler& scheduler, const Built& built) const {
    const std::vector<OperandIndex>& outputs = graph_.operations[built.operations.back()].outputs;
    if (const Shape& shape = scheduler.shape(outputs[0]);
        outputs.size() == 1 && element_count(shape) == 0) {
      scheduler.define(outputs[0], scheduler.make(scheduler.facts()[outputs[0]].type, shape));
    } else {
      built.kernel(scheduler);
    }
  }

  /// First, so that the other members are freed on their device, and start no other.
  std::optional<OnDevice> while_ending_;
  Graph graph_;
  ShapeFlow flow_{graph_};
  std::vector<PortUse> uses_;
  Arithmetic arithmetic_;
  int device_;
  mutable Lanes lanes_;
  std::int64_t weight_bytes_;
  std::vector<Built> kernels_;
  std::map<OperandIndex, Uploaded> weights_;
  Specialised<Schedule> schedules_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> uses,
                                               Precision precision, int device) {
  return std::make_shared<CudaProgram>(std::move(graph), std::move(uses), precision, device);
}

}  // namespace stagewise::cuda
