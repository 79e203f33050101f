// Resize of float32 in either layout, one axis at a time.

#include "graph/ops/resampling.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"

namespace stagewise::cpu {
namespace {

void blend_line(const Sample& sample, const float* block, std::int64_t inner,
                float* __restrict line) {
  for (std::size_t tap = 0; tap < sample.positions.size(); ++tap) {
    const float* const source = block + sample.positions[tap] * inner;
    const auto weight = static_cast<float>(sample.weights[tap]);
    for (std::int64_t at = 0; at < inner; ++at) {
      line[at] = tap == 0 ? weight * source[at] : line[at] + weight * source[at];
    }
  }
}

/// Resamples the middle axis of `split`.
Step resample_step(AxisSplit split, std::vector<Sample> samples, Slot input, Slot output) {
  return [=, samples = std::move(samples)](const Frame& frame) {
    const std::int64_t count = std::ssize(samples);
    parallel_for(frame.context, split.outer * count, 2 * split.inner, [&](auto first, auto last) {
      const float* block = frame.floats(input) + first / count * split.extent * split.inner;
      for (std::int64_t line = first, place = first % count; line < last; ++line) {
        blend_line(samples[place], block, split.inner, frame.floats(output) + line * split.inner);
        if (++place == count) {
          place = 0;
          block += split.extent * split.inner;
        }
      }
    });
  };
}

void schedule_resize(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const Operation& operation = call.operation();
  const Resampler resampler(operation);
  const std::vector<ResizeAxis> axes = resize_axes(call);
  const Layout layout = scheduler.layout(operation.inputs[0]);
  const Axes order = memory_order(layout, axes.size());
  Shape sizes = permute(call.shape(0), order);
  Slot slot = scheduler.read(operation.inputs[0], layout);
  // The fastest axis first, whose short lines are dearest, while there are fewest of them.
  for (std::int64_t place = std::ssize(order) - 1; place >= 0; --place) {
    if (const ResizeAxis& axis = axes[order[place]]; axis.scale != 1) {
      const AxisSplit split(sizes, place);
      sizes[place] = axis.output;
      const Slot result = scheduler.scratch(element_count(sizes));
      scheduler.add(resample_step(split, resampler.samples(axis), slot, result));
      slot = result;
    }
  }
  scheduler.alias(operation.outputs[0], layout, slot);
}

}  // namespace

std::optional<Match> match_resize(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if ((!operation.is("Resize") && !operation.is("Upsample")) || !view.is_float(head) ||
      Resampler(operation).crops()) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_resize(scheduler, head); });
}

}  // namespace stagewise::cpu
