// Max and average pooling over up to three spatial axes, channels-last.

#include "graph/ops/pool.hpp"

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"
#include "libpipeline/backends/cpu/steps/plane.hpp"

namespace stagewise::cpu {
namespace {

struct PoolRow {
  void operator()(const Frame& /*frame*/, const Rows& input, std::int64_t row,
                  float* output) const {
    thread_local std::vector<const float*> rows;
    rows.clear();
    const std::int64_t y = row % plane.y.output;
    const std::int64_t end = plane.y.taps_before(y, plane.y.input);
    for (std::int64_t down = plane.y.taps_before(y, 0); down < end; ++down) {
      rows.push_back(RowStep::under(plane.y, input, row, down));
    }
    pool_row(rows, plane.y.padded_taps(y), output);
  }

  /// `rows` are those of the window that lie inside the input; with its padding, `padded_rows` do.
  void pool_row(const std::vector<const float*>& rows, std::int64_t padded_rows,
                float* target) const {
    thread_local std::vector<const float*> room;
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
          counts_padding ? padded_rows * plane.x.padded_taps(x) : std::ssize(taps), 1);
      const float scale = fold == Fold::Sum ? 1 / static_cast<float>(count) : 1;
      routines.fold_across(fold, taps, plane.channels, scale, target);
    }
  }

  Plane plane;
  Fold fold;
  bool counts_padding;
  ReductionRoutines routines = reduction_routines();
};

/// `pool` has the last two axes of a volume, and `z` is the first.
Step volume_step(const PoolRow& pool, const WindowAxis& z, const RowStep& rows) {
  return [=](const Frame& frame) {
    const WindowAxis& y = pool.plane.y;
    parallel_for(frame.context, rows.rows() * z.output, rows.work, [&](auto first, auto last) {
      std::vector<const float*> inside;
      for (std::int64_t row = first; row < last; ++row) {
        const std::int64_t at_y = row % y.output;
        const std::int64_t at_z = row / y.output % z.output;
        inside.clear();
        for (auto deep = z.taps_before(at_z, 0); deep < z.taps_before(at_z, z.input); ++deep) {
          const std::int64_t layer = row / y.output / z.output * z.input + z.source(at_z, deep);
          for (auto down = y.taps_before(at_y, 0); down < y.taps_before(at_y, y.input); ++down) {
            inside.push_back(frame.floats(rows.input) +
                             (layer * y.input + y.source(at_y, down)) * rows.input_floats);
          }
        }
        pool.pool_row(inside, z.padded_taps(at_z) * y.padded_taps(at_y),
                      frame.floats(rows.output) + row * rows.output_floats);
      }
    });
  };
}

void schedule_pool(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const Window window = pool_window(call);
  const auto taps = std::transform_reduce(
      window.begin(), window.end(), 1.0, std::multiplies(),
      [](const WindowAxis& axis) { return static_cast<double>(axis.kernel); });
  // The taps of a volume's window are counted in an integer.
  if (window.size() > 3 || (window.size() == 3 && taps > 1e18)) {
    schedule_plain(scheduler, head);
    return;
  }
  const Operation& pool = call.operation();
  const bool is_volume = window.size() == 3;
  const Plane plane(call.shape(0), Window(window.begin() + (is_volume ? 1 : 0), window.end()));
  const Slot input = scheduler.read(pool.inputs[0], Layout::ChannelsLast);
  RowStep step = plane.row_step(input, scheduler.write(pool.outputs[0], Layout::ChannelsLast));
  step.work *=
      std::min(plane.y.kernel, plane.y.input) * std::min(plane.x.kernel, plane.x.input) / 2 + 1;
  const PoolRow row{plane, pool.is("MaxPool") ? Fold::Max : Fold::Sum,
                    pool.attributes.flag("count_include_pad")};
  step.make_row = row;
  is_volume ? scheduler.add(volume_step(row, window[0], step))
            : scheduler.add_rows(std::move(step));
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
