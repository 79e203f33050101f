// A TensorScatter that writes new tokens into a cache, with the Pad that makes room for them. The
// cache is then copied once.

#include "graph/ops/pad.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/kernels/pad.hpp"

namespace stagewise::cpu {
namespace {

void schedule_cache_update(Scheduler& scheduler, OperationIndex pad, OperationIndex scatter) {
  const Call call = scheduler.call(scatter);
  const Operation& operation = call.operation();
  const std::vector<Padding> pads = paddings(scheduler.call(pad));
  if (std::ranges::any_of(pads, [](Padding one) { return one.before < 0 || one.after < 0; })) {
    schedule_plain(scheduler, {pad, scatter});
    return;
  }
  const Slot cache = scheduler.write(operation.outputs[0], Layout::RowMajor);
  schedule_padded_copy(scheduler, scheduler.operation(pad).inputs[0], pads,
                       pad_filler(scheduler.call(pad)), cache, Layout::RowMajor);
  const View fresh = scheduler.elements(operation.inputs[1]);
  const Strides strides = row_major_strides(call.shape(0));
  const std::int64_t axis = call.axis(-2);
  const std::int64_t size = size_of(call.type(0));
  Shape each = call.shape(1);
  const std::int64_t rows = std::exchange(each[0], 1);
  scheduler.add([=, &operation, starts = scheduler.read(operation.inputs[2], Layout::RowMajor),
                 room = call.shape(0)[axis],
                 copy = StridedCopy(each, strides, fresh.strides, size)](const Frame& frame) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t start = frame.elements<std::int64_t>(starts)[row];
      if (start < 0 || start > room - each[axis]) {
        fail("{}: {} steps from {} on do not fit a cache of {}", operation.label(), each[axis],
             start, room);
      }
      copy(frame.bytes(cache) + (row * strides[0] + start * strides[axis]) * size,
           frame.bytes(fresh.slot) + (fresh.offset + row * fresh.strides[0]) * size);
    }
  });
}

}  // namespace

std::optional<Match> match_cache_update(const GraphView& view, OperationIndex head) {
  const Call pad = view.call(head);
  const OperandIndex padded = pad.operation().outputs[0];
  const OperationIndex next =
      pad.operation().is("Pad") ? view.sole_reader(padded) : OperationIndex();
  if (!next || pad_mode(pad) != "constant" || !pad.knows(2)) {
    return std::nullopt;
  }
  const Call scatter = view.call(next);
  if (!scatter.operation().is("TensorScatter") || scatter.operation().inputs[0] != padded ||
      !scatter.has(2) || scatter.type(2) != ElementType::Int64 ||
      scatter.attributes().choice("mode", {"linear", "circular"}) != "linear") {
    return std::nullopt;
  }
  return ready_match({head, next},
                     [=](Scheduler& scheduler) { schedule_cache_update(scheduler, head, next); });
}

}  // namespace stagewise::cpu
