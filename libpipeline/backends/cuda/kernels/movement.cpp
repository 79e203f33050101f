// Operations that only move data. All but Concat and most of Gather only note where the elements
// lie.

#include <algorithm>

#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/views.hpp"

namespace stagewise::cuda {
namespace {

Array in_row_major(Scheduler& scheduler, OperandIndex operand) {
  const Array array = scheduler.at(operand);
  return scheduler.dense(array, Layout::RowMajor, array.type);
}

void schedule_gather(Scheduler& scheduler, OperationIndex index) {
  const Operation& gather = scheduler.operation(index);
  const Array table = in_row_major(scheduler, gather.inputs[0]);
  const Array indices = in_row_major(scheduler, gather.inputs[1]);
  const AxisSplit split(table.shape, scheduler.call(index).axis(0));
  const Array output = scheduler.make(table.type, scheduler.shape(gather.outputs[0]));
  const Schedule::Fault fault = scheduler.fault(fmt::format(
      "{}: an index is out of range for an axis of size {}", gather.label(), split.extent));
  const bool is_wide = fills_packs(split.inner);
  scheduler.add([=](const Frame& frame) {
    frame.launch(Gather{item_count(output.shape, is_wide), is_wide, item_count(indices.shape),
                        static_cast<std::uint32_t>(split.inner), split.extent,
                        frame.elements(table), frame.elements(indices), frame.elements(output),
                        frame.pinned + fault.pinned_offset});
  });
  scheduler.define(gather.outputs[0], output);
}

void schedule_views(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  Array source = scheduler.at(operation.inputs[0]);
  std::vector<Strided> views =
      views_of(operation, scheduler.facts(), {source.strides, source.offset});
  if (views.empty() && operation.is("Gather")) {
    schedule_gather(scheduler, index);
    return;
  }
  if (views.empty()) {
    source = in_row_major(scheduler, operation.inputs[0]);
    views = {{row_major_strides(scheduler.shape(operation.outputs[0]))}};
  }
  for (std::size_t place = 0; place < views.size(); ++place) {
    const OperandIndex output = operation.outputs[place];
    scheduler.define(output, {source.slot, source.type, scheduler.shape(output),
                              views[place].strides, views[place].offset});
  }
}

void schedule_concat(Scheduler& scheduler, OperationIndex index) {
  const Operation& concat = scheduler.operation(index);
  const std::int64_t axis = scheduler.call(index).axis(1);
  const auto parts = mapped(concat.inputs, [&](OperandIndex input) { return scheduler.at(input); });
  const bool is_image = std::ranges::any_of(parts, [](const Array& part) {
    return part.is_in(Layout::ChannelsLast) && !part.is_in(Layout::RowMajor);
  });
  const bool are_alike =
      std::ranges::count(parts, parts[0].type, &Array::type) == std::ssize(parts);
  const Array output = scheduler.make(are_alike ? parts[0].type : ElementType::Float32,
                                      scheduler.shape(concat.outputs[0]),
                                      is_image ? Layout::ChannelsLast : Layout::RowMajor);
  Array target = output;
  for (const Array& part : parts) {
    target.shape = part.shape;
    scheduler.map(MapKind::Copy, {part}, target);
    target.offset += part.shape[axis] * target.strides[axis];
  }
  scheduler.define(concat.outputs[0], output);
}

}  // namespace

std::optional<Match> match_movement(const GraphView& view, OperationIndex head) {
  const bool is_concat = view.operation(head).is("Concat");
  if (!is_concat && !may_be_view(view.operation(head))) {
    return std::nullopt;
  }
  return Match::ready({head}, [=](Scheduler& scheduler) {
    (is_concat ? schedule_concat : schedule_views)(scheduler, head);
  });
}

}  // namespace stagewise::cuda
