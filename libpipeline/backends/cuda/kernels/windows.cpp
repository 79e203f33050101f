// Pools and depthwise convolutions over one or two axes.

#include "graph/ops/conv.hpp"
#include "graph/ops/pool.hpp"
#include "libpipeline/backends/cuda/kernels/epilogue.hpp"
#include "libpipeline/backends/cuda/kernels/planar.hpp"
#include "libpipeline/backends/fusion/conv.hpp"

namespace stagewise::cuda {
namespace {

Slide::Axis axis_of(const WindowAxis& axis) {
  return {axis.input,
          axis.kernel,
          axis.stride,
          axis.dilation,
          axis.pad_before,
          axis.pad_after,
          static_cast<std::uint32_t>(axis.output)};
}

void schedule_slide(Scheduler& scheduler, OperationIndex head, OperandIndex result,
                    const Window& window, Slide job, const Array& weights = {}) {
  const Array input = planar(scheduler.at(scheduler.operation(head).inputs[0]));
  const Array output = scheduler.make(input.type, scheduler.shape(result), Layout::ChannelsLast);
  job.is_wide = fills_packs(output.shape[1]);
  job.items = item_count(output.shape, job.is_wide);
  job.channels = static_cast<std::uint32_t>(output.shape[1]);
  job.y = axis_of(planar(window)[0]);
  job.x = axis_of(window.back());
  std::ranges::copy(input.strides, job.strides.begin());
  scheduler.add([=](const Frame& frame) {
    Slide bound = job;
    bound.input = frame.elements(input);
    bound.output = frame.elements(output);
    bound.weights = frame.floats(weights);
    frame.launch(bound);
  });
  scheduler.define(result, output);
}

}  // namespace

std::optional<Match> match_depthwise(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!is_constant_conv(view, head) || !is_depthwise(call.shape(1), call.attributes())) {
    return std::nullopt;
  }
  const Epilogue epilogue = match_conv_epilogue(view, head, false);
  const auto build = [=](Arithmetic /*arithmetic*/) -> Kernel {
    const std::int64_t channels = call.shape(1)[0];
    const Tensor filters =
        scaled_weights(call.value(1), epilogue.affine.scale, ElementType::Float32);
    const Tensor taps =
        evaluate_operator("Transpose", {reshaped(filters, {channels, filters.size() / channels})});
    const Tensor bias =
        converted(Tensor::of({1, channels}, epilogue.affine.shift), ElementType::Float32);
    return [=, rows = Uploaded(evaluate_operator(
                   "Concat", {bias, taps}, {{"axis", std::int64_t{0}}}))](Scheduler& scheduler) {
      schedule_slide(scheduler, head, epilogue.output, conv_window(scheduler.call(head)),
                     {.kind = Slide::Kind::Weighted, .activation = epilogue.activation},
                     scheduler.constant(rows));
    };
  };
  return Match{epilogue.operations, build, call.operation().inputs[1]};
}

std::optional<Match> match_pool(const GraphView& view, OperationIndex head) {
  const Operation& pool = view.operation(head);
  if (!view.is_float(head) || (!pool.is("MaxPool") && !pool.is("AveragePool")) ||
      pool.attributes.integers("kernel_shape").size() > 2) {
    return std::nullopt;
  }
  const Slide::Kind kind = pool.is("MaxPool") ? Slide::Kind::Max
                           : pool.attributes.flag("count_include_pad")
                               ? Slide::Kind::MeanWithPadding
                               : Slide::Kind::Mean;
  return Match::ready({head}, [=, output = pool.outputs[0]](Scheduler& scheduler) {
    schedule_slide(scheduler, head, output, pool_window(scheduler.call(head)), {.kind = kind});
  });
}

}  // namespace stagewise::cuda
