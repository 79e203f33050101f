// Resize of float32 in either layout, one axis at a time.

#include "graph/ops/resampling.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

/// Resamples the middle axis of `split`.
class ResampleStep {
 public:
  ResampleStep(AxisSplit split, const std::vector<Sample>& samples, Slot input, Slot output)
      : split_(split), input_(input), output_(output) {
    for (const Sample& sample : samples) {
      for (std::size_t tap = 0; tap < sample.positions.size(); ++tap) {
        taps_.push_back(
            {sample.positions[tap] * split.inner, static_cast<float>(sample.weights[tap])});
      }
      starts_.push_back(taps_.size());
    }
  }

  void operator()(const Frame& frame) const {
    const std::int64_t count = std::ssize(starts_) - 1;
    const std::int64_t block_floats = split_.extent * split_.inner;
    parallel_for(frame.context, split_.outer * count, split_.inner + 8, [&](auto first, auto last) {
      const float* block = frame.floats(input_) + first / count * block_floats;
      float* target = frame.floats(output_) + first * split_.inner;
      for (std::int64_t line = first, place = first % count; line < last; ++line) {
        blend(block, {taps_.data() + starts_[place], taps_.data() + starts_[place + 1]}, target);
        target += split_.inner;
        if (++place == count) {
          place = 0;
          block += block_floats;
        }
      }
    });
  }

 private:
  void blend(const float* block, std::span<const WeightedLine> taps, float* target) const {
    if (split_.inner > 1) {
      routines_.blend_lines(block, taps, split_.inner, target);
      return;
    }
    float sum = -0.0F;
    for (const auto [offset, weight] : taps) {
      sum += weight * block[offset];
    }
    *target = sum;
  }

  AxisSplit split_;
  std::vector<WeightedLine> taps_;
  /// Where each output position's taps start, and the last one's end.
  std::vector<std::size_t> starts_{0};
  Slot input_;
  Slot output_;
  ReductionRoutines routines_ = reduction_routines();
};

void schedule_resize(Scheduler& scheduler, OperationIndex head, bool is_result) {
  const Call call = scheduler.call(head);
  const Operation& operation = call.operation();
  const Resampler resampler(operation);
  const std::vector<ResizeAxis> axes = resize_axes(call);
  // A result is row-major, and the smaller side is the cheaper one to convert.
  const bool grows =
      element_count(scheduler.shape(operation.outputs[0])) > 4 * element_count(call.shape(0));
  const Layout layout =
      is_result && grows ? Layout::RowMajor : scheduler.layout(operation.inputs[0]);
  const Axes order = memory_order(layout, axes.size());
  Shape sizes = permute(call.shape(0), order);
  Slot slot = scheduler.read(operation.inputs[0], layout);
  // The fastest axis first, whose short lines are dearest, while there are fewest of them.
  for (std::int64_t place = std::ssize(order) - 1; place >= 0; --place) {
    if (const ResizeAxis& axis = axes[order[place]]; axis.scale != 1) {
      const AxisSplit split(sizes, place);
      sizes[place] = axis.output;
      const Slot result = scheduler.scratch(element_count(sizes));
      scheduler.add(ResampleStep(split, resampler.samples(axis), slot, result));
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
  const bool is_result = std::ranges::count(view.graph().outputs, operation.outputs[0]) > 0;
  return ready_match({head},
                     [=](Scheduler& scheduler) { schedule_resize(scheduler, head, is_result); });
}

}  // namespace stagewise::cpu
