// Max and average pooling over one or two spatial axes, channels-last.

#include "graph/ops/pool.hpp"

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"
#include "libpipeline/backends/cpu/steps/plane.hpp"

namespace stagewise::cpu {
namespace {

struct PoolRow {
  void operator()(const Frame& /*frame*/, const Rows& input, std::int64_t row,
                  float* output) const {
    thread_local std::vector<const float*> rows;
    thread_local std::vector<const float*> taps;
    rows.clear();
    const std::int64_t y = row % plane.y.output;
    const std::int64_t end = plane.y.taps_before(y, plane.y.input);
    for (std::int64_t down = plane.y.taps_before(y, 0); down < end; ++down) {
      rows.push_back(RowStep::under(plane.y, input, row, down));
    }
    pool_row(rows, y, taps, output);
  }

  void pool_row(const std::vector<const float*>& rows, std::int64_t y,
                std::vector<const float*>& room, float* target) const {
    room.resize(rows.size() * std::min(plane.x.kernel, plane.x.input));
    for (std::int64_t x = 0; x < plane.x.output; ++x, target += plane.channels) {
      std::size_t inside = 0;
      const std::int64_t end = plane.x.taps_before(x, plane.x.input);
      for (std::int64_t across = plane.x.taps_before(x, 0); across < end; ++across) {
        for (const float* const row : rows) {
          room[inside++] = row + plane.x.source(x, across) * plane.channels;
        }
      }
      const std::span taps(room.data(), inside);
      const std::int64_t count = std::max<std::int64_t>(
          counts_padding ? plane.y.padded_taps(y) * plane.x.padded_taps(x) : std::ssize(taps), 1);
      const float scale = fold == Fold::Sum ? 1 / static_cast<float>(count) : 1;
      routines.fold_across(fold, taps, plane.channels, scale, target);
    }
  }

  Plane plane;
  Fold fold;
  bool counts_padding;
  ReductionRoutines routines = reduction_routines();
};

void schedule_pool(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  if (call.rank(0) > 4) {
    schedule_plain(scheduler, head);
    return;
  }
  const Operation& pool = call.operation();
  const Plane plane(call.shape(0), pool_window(call));
  const Slot input = scheduler.read(pool.inputs[0], Layout::ChannelsLast);
  RowStep step = plane.row_step(input, scheduler.write(pool.outputs[0], Layout::ChannelsLast));
  step.work *=
      std::min(plane.y.kernel, plane.y.input) * std::min(plane.x.kernel, plane.x.input) / 2 + 1;
  step.make_row = PoolRow{plane, pool.is("MaxPool") ? Fold::Max : Fold::Sum,
                          pool.attributes.flag("count_include_pad")};
  scheduler.add_rows(std::move(step));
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
