// Padding with a constant, of any type and in either layout.

#include "libpipeline/backends/cpu/kernels/pad.hpp"

#include <algorithm>

#include "graph/ops/inference.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {
namespace {

void schedule_pad(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const std::vector<Padding> pads = paddings(call);
  const auto crops = [](Padding pad) { return pad.before < 0 || pad.after < 0; };
  if (pads.empty() || std::ranges::any_of(pads, crops)) {
    schedule_plain(scheduler, head);
    return;
  }
  const Operation& pad = call.operation();
  const Layout layout = scheduler.layout(pad.inputs[0]);
  schedule_padded_copy(scheduler, pad.inputs[0], pads, pad_filler(call),
                       scheduler.write(pad.outputs[0], layout), layout);
}

}  // namespace

void schedule_padded_copy(Scheduler& scheduler, OperandIndex input,
                          const std::vector<Padding>& pads, const Tensor& filler, Slot target,
                          Layout layout) {
  const Shape& shape = scheduler.shape(input);
  Shape padded = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    padded[axis] += pads[axis].before + pads[axis].after;
  }
  // A whole run along the fastest axis, so that the border is copied in runs too.
  const std::int64_t fastest = memory_order(layout, shape.size()).back();
  const Tensor run =
      evaluate_operator("Expand", {filler, Tensor::of<std::int64_t>({1}, {padded[fastest]})});
  View border{scheduler.constant(run), Strides(shape.size())};
  border.strides[fastest] = 1;

  View inside{target, strides_of(layout, padded)};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto fill = [&](std::int64_t start, std::int64_t count) {
      Shape slab = padded;
      slab[axis] = count;
      if (count > 0) {
        scheduler.add(copy_step(slab, filler.type(),
                                {target, inside.strides, start * inside.strides[axis]}, border));
      }
    };
    fill(0, pads[axis].before);
    fill(pads[axis].before + shape[axis], pads[axis].after);
    inside.offset += pads[axis].before * inside.strides[axis];
  }
  scheduler.add(copy_step(shape, filler.type(), inside, scheduler.elements(input)));
}

std::optional<Match> match_pad(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("Pad") || pad_mode(call) != "constant" || !call.knows(2)) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_pad(scheduler, head); });
}

}  // namespace stagewise::cpu
