// GridSample of float32, channels-last: each output pixel is a blend of a few input pixels.
#include "graph/ops/grid_axis.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

struct GridSampleStep {
  void operator()(const Frame& frame) const {
    parallel_for(frame.context, shape[0] * points, 2 * shape[1] + 64, [&](auto first, auto last) {
      std::vector<WeightedLine> pixels;
      std::vector<WeightedLine> outer;
      for (std::int64_t point = first; point < last; ++point) {
        // The grid lists the innermost axis first.
        const float* coordinate = frame.floats(grid) + (point + 1) * std::ssize(axes);
        pixels.assign({{point / points * strides[0], 1}});
        for (std::size_t axis = 0; axis < axes.size(); ++axis) {
          outer.swap(pixels);
          pixels.clear();
          axes[axis].for_neighbours(*--coordinate, [&](std::int64_t pixel, double share) {
            for (const auto [offset, weight] : outer) {
              pixels.push_back(
                  {offset + pixel * strides[axis + 2], weight * static_cast<float>(share)});
            }
          });
        }
        routines.blend_lines(frame.floats(input), pixels, shape[1],
                             frame.floats(output) + point * shape[1]);
      }
    });
  }

  /// Of the input.
  Shape shape;
  Strides strides;
  std::vector<GridAxis> axes;
  /// In each image of the output.
  std::int64_t points;
  Slot input;
  Slot grid;
  Slot output;
  ReductionRoutines routines = reduction_routines();
};

void schedule_grid_sample(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const Shape& shape = scheduler.shape(operation.inputs[0]);
  const auto axis_of = [&](std::int64_t size) { return GridAxis(operation.attributes, size); };
  scheduler.add(GridSampleStep{shape, strides_of(Layout::ChannelsLast, shape),
                               mapped(Sizes(shape).subspan(2), axis_of),
                               AxisSplit(scheduler.shape(operation.outputs[0]), 1).inner,
                               scheduler.read(operation.inputs[0], Layout::ChannelsLast),
                               scheduler.read(operation.inputs[1], Layout::RowMajor),
                               scheduler.write(operation.outputs[0], Layout::ChannelsLast)});
}

}  // namespace

std::optional<Match> match_grid_sample(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("GridSample") || !view.is_float(head) ||
      call.type(1) != ElementType::Float32) {
    return std::nullopt;
  }
  return ready_match({head},
                     [head](Scheduler& scheduler) { schedule_grid_sample(scheduler, head); });
}

}  // namespace stagewise::cpu
