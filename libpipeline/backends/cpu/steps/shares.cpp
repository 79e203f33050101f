#include "libpipeline/backends/cpu/steps/shares.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/pointwise.hpp"

namespace stagewise::cpu {

TapReach::TapReach(const Window& window, Sizes tap) {
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    const WindowAxis& along = window[axis];
    first.push_back(along.outputs_before(tap[axis], 0));
    counts.push_back(along.outputs_before(tap[axis], along.input) - first.back());
    source.push_back(along.source(first.back(), tap[axis]));
  }
}

void schedule_bias_fill(Scheduler& scheduler, const Shape& shape, Slot bias, Slot output) {
  View source{bias, Strides(shape.size())};
  source.strides[1] = 1;
  scheduler.add(copy_step(shape, ElementType::Float32,
                          {output, strides_of(Layout::ChannelsLast, shape)}, source));
}

Step add_step(Sizes shape, const View& target, const View& source) {
  return [walk = StridedWalk<2>(shape, {target.strides, source.strides}), target, source,
          routines = pointwise_routines()](const Frame& frame) {
    const auto row = walk.row();
    const auto add_row = [&](const auto& offsets) {
      float* const sums = frame.floats(target.slot) + target.offset + offsets[0];
      const float* const shares = frame.floats(source.slot) + source.offset + offsets[1];
      if (row.strides[0] == 1 && row.strides[1] == 1) {
        routines.combine(BinaryKind::Add, {sums, false}, {shares, false}, sums, row.size);
        return;
      }
      for (std::int64_t at = 0; at < row.size; ++at) {
        sums[at * row.strides[0]] += shares[at * row.strides[1]];
      }
    };
    parallel_for(frame.context, walk.rows(), row.size,
                 [&](auto first, auto last) { walk.for_rows(first, last, add_row); });
  };
}

}  // namespace stagewise::cpu
