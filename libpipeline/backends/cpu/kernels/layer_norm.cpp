// Layer normalisation, and its form without a mean.

#include "libpipeline/backends/fusion/layer_norm.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

void schedule_layer_norm(Scheduler& scheduler, const LayerNorm& norm) {
  const Shape& shape = scheduler.shape(norm.input);
  const Sizes line = Sizes(shape).subspan(normalise_axis(norm.axis, std::ssize(shape)));
  for (const OperandIndex parameter : {norm.scale, norm.shift}) {
    if (parameter && !fits_line(scheduler.shape(parameter), shape, line)) {
      schedule_plain(scheduler, norm.operations);
      return;
    }
  }

  const std::int64_t length = element_count(line);
  const auto read = [&](OperandIndex parameter, float neutral) {
    return parameter ? scheduler.read(parameter, Layout::RowMajor)
                     : scheduler.constant(Tensor::of({length}, std::vector(length, neutral)));
  };
  const Slot scale = read(norm.scale, 1);
  const Slot shift = read(norm.shift, 0);
  const Slot input = scheduler.read(norm.input, Layout::RowMajor);
  const Slot output =
      scheduler.write(scheduler.operation(norm.operations.back()).outputs[0], Layout::RowMajor);
  scheduler.add([=, lines = element_count(shape) / length, epsilon = norm.epsilon,
                 centres = norm.centres, routines = reduction_routines()](const Frame& frame) {
    parallel_for(frame.context, lines, 2 * length, [&](auto first, auto last) {
      for (std::int64_t at = first * length; at < last * length; at += length) {
        routines.layer_norm(frame.floats(input) + at, frame.floats(scale), frame.floats(shift),
                            epsilon, centres, frame.floats(output) + at, length);
      }
    });
  });
}

}  // namespace

std::optional<Match> match_layer_norm(const GraphView& view, OperationIndex head) {
  std::optional<LayerNorm> norm = find_layer_norm(view, head);
  norm = norm ? norm : find_rms_norm(view, head);
  if (!norm) {
    return std::nullopt;
  }
  return ready_match(norm->operations,
                     [norm](Scheduler& scheduler) { schedule_layer_norm(scheduler, *norm); });
}

}  // namespace stagewise::cpu
