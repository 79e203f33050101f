// Operations that only move data, of any type. They take their inputs in any layout, and all but
// Concat only note where the elements lie.

#include <algorithm>

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/steps/channels.hpp"
#include "libpipeline/backends/fusion/views.hpp"

namespace stagewise::cpu {
namespace {

void schedule_views(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const View source = scheduler.elements(operation.inputs[0]);
  const std::vector<Strided> views =
      views_of(operation, scheduler.facts(), {source.strides, source.offset});
  for (std::size_t output = 0; output < views.size(); ++output) {
    scheduler.defer(operation.outputs[output],
                    {source.slot, views[output].strides, views[output].offset});
  }
  if (views.empty() && operation.is("Gather")) {
    schedule_plain(scheduler, index);
  } else if (views.empty()) {
    scheduler.alias(operation.outputs[0], Layout::RowMajor,
                    scheduler.read(operation.inputs[0], Layout::RowMajor));
  }
}

void schedule_concat(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const OperandIndex output = operation.outputs[0];
  const std::int64_t axis = scheduler.call(index).axis(1);
  if (axis == 1 && schedule_channel_concat(scheduler, operation)) {
    return;
  }
  Layout layout = Layout::RowMajor;
  for (const OperandIndex input : operation.inputs) {
    layout = std::max(layout, scheduler.layout(input));
  }
  View target{scheduler.write(output, layout), strides_of(layout, scheduler.shape(output))};
  for (const OperandIndex input : operation.inputs) {
    const Shape& shape = scheduler.shape(input);
    scheduler.add(copy_step(shape, scheduler.fact(output).type, target, scheduler.elements(input)));
    target.offset += shape[axis] * target.strides[axis];
  }
}

}  // namespace

std::optional<Match> match_movement(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!operation.is("Concat") && !may_be_view(operation)) {
    return std::nullopt;
  }
  const auto schedule = operation.is("Concat") ? schedule_concat : schedule_views;
  return ready_match({head}, [=](Scheduler& scheduler) { schedule(scheduler, head); });
}

}  // namespace stagewise::cpu
