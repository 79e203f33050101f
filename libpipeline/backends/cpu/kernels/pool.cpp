// Max and average pooling over one or two spatial axes, channels-last.

#include "graph/ops/pool.hpp"

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/kernels/plane.hpp"
#include "libpipeline/backends/cpu/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

std::int64_t padded_taps(const WindowAxis& axis, std::int64_t position) {
  std::int64_t taps = axis.kernel;
  while (taps > 1 && !axis.is_inside_padding(axis.source(position, taps - 1))) {
    --taps;
  }
  return taps;
}

struct PoolStep {
  void operator()(const Frame& frame) const {
    const std::int64_t work = plane.output_row_floats() * plane.y.kernel * plane.x.kernel;
    parallel_for(frame.context, plane.rows(), work, [&](auto first, auto last) {
      std::vector<const float*> rows;
      std::vector<const float*> taps;
      for (std::int64_t row = first; row < last; ++row) {
        rows.clear();
        for (std::int64_t down = 0; down < plane.y.kernel; ++down) {
          rows.push_back(plane.input_row(frame.floats(input), row, down));
        }
        std::erase(rows, nullptr);
        pool_row(rows, row % plane.y.output, taps,
                 frame.floats(output) + row * plane.output_row_floats());
      }
    });
  }

  void pool_row(const std::vector<const float*>& rows, std::int64_t y,
                std::vector<const float*>& room, float* target) const {
    room.resize(rows.size() * std::min(plane.x.kernel, plane.x.input));
    for (std::int64_t x = 0; x < plane.x.output; ++x, target += plane.channels) {
      std::size_t inside = 0;
      for (std::int64_t across = 0; across < plane.x.kernel; ++across) {
        if (const std::int64_t source = plane.x.source(x, across); plane.x.is_inside(source)) {
          for (const float* const row : rows) {
            room[inside++] = row + source * plane.channels;
          }
        }
      }
      const std::span taps(room.data(), inside);
      const std::int64_t count = counts_padding ? padded_taps(plane.y, y) * padded_taps(plane.x, x)
                                                : std::max<std::int64_t>(std::ssize(taps), 1);
      const float scale = fold == Fold::Sum ? 1 / static_cast<float>(count) : 1;
      routines.fold_across(fold, taps, plane.channels, scale, target);
    }
  }

  Plane plane;
  Fold fold;
  bool counts_padding;
  Slot input;
  Slot output;
  ReductionRoutines routines = reduction_routines();
};

void schedule_pool(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  if (call.rank(0) > 4) {
    schedule_plain(scheduler, head);
    return;
  }
  const Operation& pool = call.operation();
  scheduler.add(PoolStep{.plane = Plane(call.shape(0), pool_window(call)),
                         .fold = pool.is("MaxPool") ? Fold::Max : Fold::Sum,
                         .counts_padding = pool.attributes.flag("count_include_pad"),
                         .input = scheduler.read(pool.inputs[0], Layout::ChannelsLast),
                         .output = scheduler.write(pool.outputs[0], Layout::ChannelsLast)});
}

}  // namespace

std::optional<Match> match_pool(const GraphView& view, OperationIndex head) {
  const Operation& pool = view.operation(head);
  if (!view.is_float(head) || (!pool.is("MaxPool") && !pool.is("AveragePool"))) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_pool(scheduler, head); });
}

}  // namespace stagewise::cpu
