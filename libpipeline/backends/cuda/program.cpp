#include "libpipeline/backends/cuda/program.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/cuda/schedule/lane.hpp"
#include "libpipeline/backends/kernel_program.hpp"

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

/// The first base of a program, so that all else is freed on its device, and starts no other.
struct DeviceAtEnd {
  std::optional<OnDevice> while_ending;
};

class CudaProgram : DeviceAtEnd, public KernelProgram<Scheduler, Schedule> {
 public:
  CudaProgram(Graph graph, std::vector<PortUse> uses, Precision precision, int device)
      : KernelProgram(std::move(graph), std::move(uses)),
        arithmetic_(precision),
        device_(device),
        lanes_(device) {
    const OnDevice current(device_);
    build_kernels(match_kernels(graph_), arithmetic_);
    steer_ = mapped(graph_.inputs, [&](OperandIndex input) {
      return graph_.facts[input].follows_shapes || flow_.steers(input);
    });
    for (const OperandIndex operand : graph_.names.indices()) {
      if (const Tensor& value = graph_.facts[operand].value;
          value.size() >= least_weight_elements) {
        weights_.emplace(operand, value);
      }
    }
  }

  ~CudaProgram() override {
    try {
      while_ending.emplace(device_);
    } catch (const Error&) {
      return;  // The driver has shut down, and taken all with it.
    }
  }

  std::vector<Value> run_into(const std::vector<Value>& values,
                              std::span<const Tensor> destinations,
                              const RunContext& context) const override {
    const OnDevice current(device_);
    const std::shared_ptr<Lane> lane = lanes_.lease();
    std::vector<Tensor> inputs(values.size());
    for (std::size_t port = 0; port < values.size(); ++port) {
      const auto& input = std::get<Tensor>(values[port]);
      inputs[port] = steer_[port] ? to_row_major(input) : input;
    }
    const auto schedule =
        schedules_.find(key_of(inputs, steer_), [&] { return specialise(inputs, *lane); });
    return run_logged(*schedule, context.log(), 0, [&](auto times) {
      return lane->run(
          {schedule, inputs, uses_, destinations, times, lanes_.leased() == 1, context});
    });
  }

 private:
  bool is_shape_only(OperationIndex index) const override {
    return follows_shapes(graph_, graph_.operations[index]);
  }

  /// Whatever follows from shapes is worked out here, on the host.
  Facts resolve(const std::vector<Tensor>& inputs) const {
    Facts facts = graph_.facts;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      const Tensor& input = inputs[port];
      facts[graph_.inputs[port]] =
          steer_[port] ? Fact::of(input.clone()) : Fact{input.type(), input.shape()};
    }
    for (const Operation& operation : graph_.operations) {
      infer_outputs(operation, facts);
      if (follows_shapes(graph_, operation)) {
        evaluate_outputs(operation, facts);
      }
    }
    return facts;
  }

  Schedule specialise(const std::vector<Tensor>& inputs, const Lane& lane) const {
    const auto layouts =
        mapped(inputs, [](const Tensor& input) { return storage_of(input).layout; });
    Scheduler scheduler({graph_, weights_, arithmetic_, lane.cudnn(), lane.blas()}, resolve(inputs),
                        layouts);
    std::vector<NodeWork> work;
    schedule_kernels(scheduler, [&](const Built& built, const std::vector<OperandIndex>& outputs) {
      schedule_kernel(scheduler, built, outputs);
      work.push_back({.flops = flops_of(graph_, built.operations, scheduler.facts())});
      for (const OperandIndex output : outputs) {
        const Array made = scheduler.at(output);
        work.back().outputs.push_back(
            {made.type, made.shape,
             made.is_in(Layout::RowMajor) || !made.is_in(Layout::ChannelsLast)
                 ? Layout::RowMajor
                 : Layout::ChannelsLast,
             static_cast<std::int64_t>(made.bytes())});
      }
    });
    Schedule schedule = std::move(scheduler).finish(uses_);
    schedule.work = std::make_shared<const std::vector<NodeWork>>(std::move(work));
    return schedule;
  }

  /// No kernel is asked for one result that is empty. That of sibling layers has several results,
  /// which are all empty then.
  static void schedule_kernel(Scheduler& scheduler, const Built& built,
                              const std::vector<OperandIndex>& outputs) {
    if (outputs.size() > 1 || element_count(scheduler.shape(outputs[0])) > 0) {
      built.kernel(scheduler);
      return;
    }
    for (const OperationIndex index : built.operations) {
      const OperandIndex result = scheduler.operation(index).outputs[0];
      if (const Shape& shape = scheduler.shape(result); element_count(shape) == 0) {
        scheduler.define(result, scheduler.make(scheduler.facts()[result].type, shape));
      }
    }
  }

  Arithmetic arithmetic_;
  int device_;
  mutable Lanes lanes_;
  std::map<OperandIndex, Uploaded> weights_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Graph graph, std::vector<PortUse> uses,
                                               Precision precision, int device) {
  return std::make_shared<CudaProgram>(std::move(graph), std::move(uses), precision, device);
}

}  // namespace stagewise::cuda
