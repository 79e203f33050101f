// Softmax and LogSoftmax along any axis.

#include "graph/ops/softmax.hpp"

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

void schedule_softmax(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const AxisSplit split = softmax_split(scheduler.call(head));
  const Slot input = scheduler.read(operation.inputs[0], Layout::RowMajor);
  const Slot output = scheduler.write(operation.outputs[0], Layout::RowMajor);
  const auto add_lines = [&](Slot from, Slot to) {
    scheduler.add([=, logarithm = operation.is("LogSoftmax"),
                   routines = reduction_routines()](const Frame& frame) {
      parallel_for(frame.context, split.outer * split.inner, 4 * split.extent,
                   [&](auto first, auto last) {
                     const std::int64_t at = first * split.extent;
                     routines.softmax({frame.floats(from) + at, frame.floats(to) + at, last - first,
                                       split.extent, split.extent},
                                      logarithm);
                   });
    });
  };
  if (split.inner == 1) {
    add_lines(input, output);
    return;
  }

  // The lines are made contiguous, and put back afterwards.
  const Shape shape{split.outer, split.extent, split.inner};
  const Strides strides = row_major_strides(shape);
  const View lines{scheduler.scratch(element_count(shape)),
                   strides_of(Layout::ChannelsLast, shape)};
  scheduler.add(copy_step(shape, ElementType::Float32, lines, {input, strides}));
  add_lines(lines.slot, lines.slot);
  scheduler.add(copy_step(shape, ElementType::Float32, {output, strides}, lines));
}

}  // namespace

std::optional<Match> match_softmax(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!view.is_float(head) || (!operation.is("Softmax") && !operation.is("LogSoftmax"))) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_softmax(scheduler, head); });
}

}  // namespace stagewise::cpu
