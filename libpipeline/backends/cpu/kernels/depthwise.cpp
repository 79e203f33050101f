// Depthwise convolution over one or two spatial axes, channels-last.

#include "libpipeline/backends/cpu/kernels/depthwise.hpp"

#include "graph/ops/conv.hpp"
#include "libpipeline/backends/cpu/simd/depthwise.hpp"
#include "libpipeline/backends/fusion/conv.hpp"

namespace stagewise::cpu {
namespace {

void schedule_depthwise(Scheduler& scheduler, const Epilogue& epilogue, const Tensor& packed) {
  const Call call = scheduler.call(epilogue.operations.front());
  const Plane plane(call.shape(0), conv_window(call));
  const Slot input = scheduler.read(call.operation().inputs[0], Layout::ChannelsLast);
  schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](EpilogueTarget target) {
    scheduler.add_rows(depthwise_rows(plane, input, packed, target));
  });
}

}  // namespace

Tensor pack_depthwise(const Tensor& weights, const ChannelAffine& affine, Packing& packing) {
  const AxisSplit shape(weights.shape(), 0);
  Tensor packed = packing.allocate((1 + shape.inner) * shape.extent);
  const auto source = weights.values<float>();
  const auto target = packed.values<float>();
  for (std::int64_t channel = 0; channel < shape.extent; ++channel) {
    target[channel] = static_cast<float>(affine.shift[channel]);
    for (std::int64_t tap = 0; tap < shape.inner; ++tap) {
      target[(1 + tap) * shape.extent + channel] =
          static_cast<float>(source[channel * shape.inner + tap] * affine.scale[channel]);
    }
  }
  return packed;
}

RowStep depthwise_rows(const Plane& plane, Slot input, Tensor packed,
                       const EpilogueTarget& target) {
  RowStep step = plane.row_step(input, target.output);
  step.work *= plane.y.kernel * plane.x.kernel / 6 + 1;
  step.weight_bytes = std::ssize(packed.bytes());
  step.make_row = [plane, packed = std::move(packed), activation = target.activation,
                   routines = depthwise_routines(), pointwise = pointwise_routines()](
                      const Frame&, const Rows& rows, std::int64_t row, float* output) {
    const float* const bias = packed.values<float>().data();
    thread_local std::vector<TapLine> lines;
    lines.clear();
    for (std::int64_t down = 0; down < plane.y.kernel; ++down) {
      if (const float* const pixels = RowStep::under(plane.y, rows, row, down)) {
        lines.push_back({pixels, bias + (1 + down * plane.x.kernel) * plane.channels});
      }
    }
    routines.convolve({lines, plane.x, plane.channels, bias, activation.bounds, output});
    if (activation.kind != Activation::Kind::Clamp) {
      pointwise.activate(activation, output, output, plane.x.output * plane.channels);
    }
  };
  return step;
}

std::optional<Match> match_depthwise(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!is_constant_conv(view, head) || !is_depthwise(call.shape(1), call.attributes())) {
    return std::nullopt;
  }
  const Epilogue epilogue = match_conv_epilogue(view, head, false);
  const OperandIndex weights = call.operation().inputs[1];
  const auto build = [=, &graph = view.graph()](Packing& packing) -> Kernel {
    return [epilogue, packed = pack_depthwise(*graph.constant(weights), epilogue.affine, packing)](
               Scheduler& scheduler) { schedule_depthwise(scheduler, epilogue, packed); };
  };
  return Match{epilogue.operations, build, weights};
}

}  // namespace stagewise::cpu
