// Any operation, by its operator's plain evaluation.

#include "graph/ops/registry.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {
namespace {

struct Argument {
  /// Absent for an input that is left out.
  Slot slot;
  ElementType type = ElementType::Undefined;
  Shape shape;

  Tensor tensor(const Frame& frame) const {
    return make_tensor(type, shape, frame.bytes(slot), {});
  }
};

struct PlainStep {
  void operator()(const Frame& frame) const {
    std::vector<Fact> facts(inputs.size());
    std::vector<const Fact*> present(inputs.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input].slot) {
        facts[input] = Fact::of(inputs[input].tensor(frame));
        present[input] = &facts[input];
      }
    }
    auto results = mapped(outputs, [&](const Argument& output) { return output.tensor(frame); });
    within(*operation, [&] { rules->fill(Call(*operation, std::move(present)), results); });
  }

  const Operation* operation;
  const Operator* rules;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
};

}  // namespace

void schedule_plain(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const auto argument = [&](OperandIndex operand, Slot slot) {
    return Argument{slot, scheduler.fact(operand).type, scheduler.shape(operand)};
  };
  PlainStep step{&operation, find_operator(operation)};
  step.inputs = mapped(operation.inputs, [&](OperandIndex input) {
    return input ? argument(input, scheduler.read(input, Layout::RowMajor)) : Argument();
  });
  step.outputs = mapped(operation.outputs, [&](OperandIndex output) {
    return argument(output, scheduler.write(output, Layout::RowMajor));
  });
  scheduler.add(std::move(step));
  scheduler.note("plain");
}

void schedule_plain(Scheduler& scheduler, const std::vector<OperationIndex>& operations) {
  for (const OperationIndex index : operations) {
    schedule_plain(scheduler, index);
  }
}

std::optional<Match> match_plain(const GraphView& /*view*/, OperationIndex head) {
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_plain(scheduler, head); });
}

}  // namespace stagewise::cpu
