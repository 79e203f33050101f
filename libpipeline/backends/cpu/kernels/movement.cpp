// Operations that only move data, of any type. They take their inputs in any layout, and where the
// elements already lie as the output needs them, they cost nothing.

#include "graph/ops/registry.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {
namespace {

/// Makes `output` from the elements that `source` reaches.
void gather(Scheduler& scheduler, OperandIndex output, Layout layout, const View& source) {
  const Shape& shape = scheduler.shape(output);
  for (const Layout candidate : {Layout::RowMajor, Layout::ChannelsLast}) {
    if (source.offset == 0 && same_addresses(shape, source.strides, strides_of(candidate, shape))) {
      scheduler.alias(output, candidate, source.slot);
      return;
    }
  }
  const View target{scheduler.write(output, layout), strides_of(layout, shape)};
  scheduler.add(copy_step(shape, scheduler.fact(output).type, target, source));
}

void schedule_view(Scheduler& scheduler, OperationIndex index) {
  const OperandIndex input = scheduler.operation(index).inputs[0];
  const OperandIndex output = scheduler.operation(index).outputs[0];
  const bool is_identity = scheduler.shape(input) == scheduler.shape(output);
  const Layout layout = is_identity ? scheduler.layout(input) : Layout::RowMajor;
  scheduler.alias(output, layout, scheduler.read(input, layout));
}

void schedule_transpose(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  View source = scheduler.view(operation.inputs[0]);
  source.strides = permute(source.strides, transpose_order(scheduler.call(index)));
  gather(scheduler, operation.outputs[0], Layout::RowMajor, source);
}

void schedule_slice(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  View source = scheduler.view(operation.inputs[0]);
  source.offset = apply_slices(scheduler.call(index), source.strides);
  gather(scheduler, operation.outputs[0], scheduler.layout(operation.inputs[0]), source);
}

void schedule_split(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const std::int64_t axis = scheduler.call(index).axis(0);
  View source = scheduler.view(operation.inputs[0]);
  for (const OperandIndex output : operation.outputs) {
    gather(scheduler, output, scheduler.layout(operation.inputs[0]), source);
    source.offset += scheduler.shape(output)[axis] * source.strides[axis];
  }
}

void schedule_concat(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const OperandIndex output = operation.outputs[0];
  const std::int64_t axis = scheduler.call(index).axis(1);
  Layout layout = Layout::RowMajor;
  for (const OperandIndex input : operation.inputs) {
    layout = std::max(layout, scheduler.layout(input));
  }
  View target{scheduler.write(output, layout), strides_of(layout, scheduler.shape(output))};
  for (const OperandIndex input : operation.inputs) {
    const Shape& shape = scheduler.shape(input);
    scheduler.add(copy_step(shape, scheduler.fact(output).type, target, scheduler.view(input)));
    target.offset += shape[axis] * target.strides[axis];
  }
}

}  // namespace

std::optional<Match> match_movement(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  const bool is_view =
      find_operator(operation)->data_use == DataUse::Views && operation.outputs.size() == 1;
  const auto schedule = is_view                     ? schedule_view
                        : operation.is("Transpose") ? schedule_transpose
                        : operation.is("Slice")     ? schedule_slice
                        : operation.is("Split")     ? schedule_split
                        : operation.is("Concat")    ? schedule_concat
                                                    : nullptr;
  if (schedule == nullptr) {
    return std::nullopt;
  }
  return ready_match({head}, [=](Scheduler& scheduler) { schedule(scheduler, head); });
}

}  // namespace stagewise::cpu
