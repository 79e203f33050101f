#include "libpipeline/backends/cpu/kernels/conv_by_taps.hpp"

#include "graph/ops/conv.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/steps/shares.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// Adds the residual and applies the activation, in place.
Step ending_step(const EpilogueTarget& target, std::int64_t count) {
  return [=, routines = pointwise_routines()](const Frame& frame) {
    parallel_for(frame.context, count, 2, [&](auto first, auto last) {
      float* const sums = frame.floats(target.output) + first;
      if (target.residual) {
        routines.combine(BinaryKind::Add, {sums, false},
                         {frame.floats(target.residual) + first, false}, sums, last - first);
      }
      routines.activate(target.activation, sums, sums, last - first);
    });
  };
}

void add_tap_shares(Scheduler& scheduler, const Call& conv, const DenseWeights& weights, Slot left,
                    Slot output) {
  const Panels& panels = weights.panels();
  const Window window = conv_window(conv);
  const Shape images{conv.shape(0)[0]};
  const auto strides_for = [&](std::int64_t WindowAxis::*size, std::int64_t channels) {
    return row_major_strides(
        concatenated(concatenated(images, sizes_of(window, size)), Shape{channels}));
  };
  const Strides from = strides_for(&WindowAxis::input, panels.depth);
  const Strides to = strides_for(&WindowAxis::output, panels.columns);
  Strides steps(from.begin(), from.end() - 1);
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    steps[axis + 1] *= window[axis].stride;
  }
  const Slot shares = scheduler.scratch(images[0] * to[0]);
  std::int64_t number = 0;
  for_each_position(sizes_of(window, &WindowAxis::kernel), [&](Sizes tap) {
    const std::int64_t matrix = number++;
    const TapReach reach(window, tap);
    const Shape pixels = concatenated(images, reach.counts);
    if (element_count(pixels) == 0) {
      return;
    }
    Product product{.panels = panels,
                    .row_starts = offsets_of(pixels, steps),
                    .segments = {offset_of(reach.source, Sizes(from).subspan(1, window.size()))},
                    .output_stride = panels.columns};
    product.count_in_words();
    scheduler.add([=](const Frame& frame) {
      product.run(weights.operands(matrix, frame.floats(left), nullptr, frame.floats(shares)),
                  frame.context);
    });
    const Shape shape = concatenated(pixels, Shape{panels.columns});
    scheduler.add(
        add_step(shape, {output, to, offset_of(reach.first, Sizes(to).subspan(1, window.size()))},
                 {shares, row_major_strides(shape)}));
  });
}

}  // namespace

Kernel conv_by_taps(const Call& conv, const Epilogue& epilogue, Packing& packing) {
  const AxisSplit sizes(conv.shape(1), 1);
  const Panels panels{sizes.extent, sizes.outer,
                      tile_routines_for(packing.tuning().precision, sizes.extent)};
  Tensor packed = packing.allocate(sizes.inner * DenseWeights::floats_for(panels));
  for (std::int64_t tap = 0; tap < sizes.inner; ++tap) {
    float* const target = &packed.values<float>()[tap * DenseWeights::floats_for(panels)];
    panels.pack(&conv.value(1).values<float>()[tap], sizes.inner, sizes.extent * sizes.inner,
                epilogue.affine.scale.data(), target);
    std::fill_n(target + panels.floats(), panels.padded_columns(), 0.0F);
  }
  const Tensor bias =
      converted(Tensor::of({sizes.outer}, epilogue.affine.shift), ElementType::Float32);
  return [epilogue, bias, weights = DenseWeights(panels, packed)](Scheduler& scheduler) {
    const Call call = scheduler.call(epilogue.operations.front());
    const Shape& shape = scheduler.shape(call.operation().outputs[0]);
    const TileRoutines& routines = weights.panels().routines;
    const Slot left = left_for(
        scheduler, routines, scheduler.read(call.operation().inputs[0], Layout::ChannelsLast),
        {1, element_count(call.shape(0)) / call.shape(0)[1], call.shape(0)[1]});
    scheduler.note(routines.weights_per_word > 1 ? "conv_by_taps_bf16" : "conv_by_taps");
    schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](EpilogueTarget target) {
      schedule_bias_fill(scheduler, shape, scheduler.constant(bias), target.output);
      add_tap_shares(scheduler, call, weights, left, target.output);
      scheduler.add(ending_step(target, element_count(shape)));
    });
  };
}

}  // namespace stagewise::cpu
