// Operations that only move data, of any type. They take their inputs in any layout, and all but
// Concat only note where the elements lie.

#include <algorithm>

#include "graph/ops/gather.hpp"
#include "graph/ops/registry.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/strided.hpp"
#include "libpipeline/backends/cpu/kernels/channels.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {
namespace {

/// Strides under which the same elements in the same order have another shape, if there are any.
std::optional<Strides> restrided(const Shape& from, const Strides& strides, const Shape& to) {
  if (element_count(from) == 0) {
    return row_major_strides(to);
  }
  const StridedWalk<1> walk(from, {strides});
  std::vector runs = walk.outer_axes();
  runs.push_back(walk.row());
  Strides result(to.size());
  for (std::size_t axis = to.size(); axis-- > 0;) {
    auto& run = runs.back();
    if (run.size % to[axis] != 0) {
      return std::nullopt;
    }
    result[axis] = std::exchange(run.strides[0], run.strides[0] * to[axis]);
    run.size /= to[axis];
    if (run.size == 1 && runs.size() > 1) {
      runs.pop_back();
    }
  }
  return result;
}

void schedule_view(Scheduler& scheduler, OperationIndex index) {
  const OperandIndex input = scheduler.operation(index).inputs[0];
  const OperandIndex output = scheduler.operation(index).outputs[0];
  const View source = scheduler.elements(input);
  if (const auto strides =
          restrided(scheduler.shape(input), source.strides, scheduler.shape(output))) {
    scheduler.defer(output, {source.slot, *strides, source.offset});
  } else {
    scheduler.alias(output, Layout::RowMajor, scheduler.read(input, Layout::RowMajor));
  }
}

void schedule_transpose(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  View source = scheduler.elements(operation.inputs[0]);
  source.strides = permute(source.strides, transpose_order(scheduler.call(index)));
  scheduler.defer(operation.outputs[0], source);
}

void schedule_slice(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  View source = scheduler.elements(operation.inputs[0]);
  source.offset += apply_slices(scheduler.call(index), source.strides);
  scheduler.defer(operation.outputs[0], source);
}

/// Indices that are known and evenly spaced are a slice. Any others are looked up in each run.
void schedule_gather(Scheduler& scheduler, OperationIndex index) {
  const Call call = scheduler.call(index);
  const std::int64_t axis = call.axis(0);
  Integers indices = call.knows(1) && call.rank(1) <= 1 ? call.integers(1) : Integers();
  for (std::int64_t& entry : indices) {
    entry = normalise_index(entry, call.shape(0)[axis]);
  }
  const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [=](std::int64_t one, std::int64_t next) { return next - one != step; };
  if (indices.empty() || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) {
    schedule_plain(scheduler, index);
    return;
  }
  const OperandIndex input = call.operation().inputs[0];
  View source = scheduler.elements(input);
  source.offset += indices[0] * std::exchange(source.strides[axis], step * source.strides[axis]);
  if (call.rank(1) == 0) {
    source.strides.erase(source.strides.begin() + axis);
  }
  scheduler.defer(call.operation().outputs[0], source);
}

void schedule_expand(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  View source = scheduler.elements(operation.inputs[0]);
  source.strides = broadcast_strides(scheduler.shape(operation.inputs[0]), source.strides,
                                     scheduler.shape(operation.outputs[0]).size());
  scheduler.defer(operation.outputs[0], source);
}

void schedule_split(Scheduler& scheduler, OperationIndex index) {
  const Operation& operation = scheduler.operation(index);
  const std::int64_t axis = scheduler.call(index).axis(0);
  View source = scheduler.elements(operation.inputs[0]);
  for (const OperandIndex output : operation.outputs) {
    scheduler.defer(output, source);
    source.offset += scheduler.shape(output)[axis] * source.strides[axis];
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
  using Schedules = std::map<std::string_view, void (*)(Scheduler&, OperationIndex)>;
  static const auto* const by_type = new Schedules{
      {"Concat", schedule_concat}, {"Expand", schedule_expand}, {"Gather", schedule_gather},
      {"Slice", schedule_slice},   {"Split", schedule_split},   {"Transpose", schedule_transpose},
  };
  const bool is_view =
      find_operator(operation)->data_use == DataUse::Views && operation.outputs.size() == 1;
  if (!is_view && !by_type->contains(operation.type)) {
    return std::nullopt;
  }
  const auto schedule = is_view ? schedule_view : by_type->at(operation.type);
  return ready_match({head}, [=](Scheduler& scheduler) { schedule(scheduler, head); });
}

}  // namespace stagewise::cpu
