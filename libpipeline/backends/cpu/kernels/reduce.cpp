// Sums, means, maxima and minima over any axes, in either layout; the global pools among them.

#include "graph/ops/reduce.hpp"

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

struct Reduction {
  std::string_view type;
  Fold fold;
  bool is_mean = false;
};

constexpr auto reductions = std::to_array<Reduction>({
    {"ReduceSum", Fold::Sum},
    {"ReduceMean", Fold::Sum, true},
    {"GlobalAveragePool", Fold::Sum, true},
    {"ReduceMax", Fold::Max},
    {"GlobalMaxPool", Fold::Max},
    {"ReduceMin", Fold::Min},
});

/// Reduces the middle axis of [outer, extent, inner].
Step reduce_step(const Reduction& reduction, AxisSplit split, Slot input, Slot output) {
  const float scale = reduction.is_mean ? 1 / static_cast<float>(split.extent) : 1;
  return [=, fold = reduction.fold, routines = reduction_routines()](const Frame& frame) {
    parallel_for(
        frame.context, split.outer, split.extent * split.inner, [&](auto first, auto last) {
          std::vector<const float*> lines(split.inner == 1 ? 0 : split.extent);
          for (std::int64_t outer = first; outer < last; ++outer) {
            const float* const block = frame.floats(input) + outer * split.extent * split.inner;
            float* const target = frame.floats(output) + outer * split.inner;
            if (split.inner == 1) {
              *target = routines.fold_line(fold, block, split.extent) * scale;
              continue;
            }
            for (std::int64_t line = 0; line < split.extent; ++line) {
              lines[line] = block + line * split.inner;
            }
            routines.fold_across(fold, lines, split.inner, scale, target);
          }
        });
  };
}

/// The input's own layout, unless the output would then be in no layout that has a name.
Layout choose_layout(const Scheduler& scheduler, const Operation& operation,
                     const std::vector<bool>& reduced) {
  const Layout layout = scheduler.layout(operation.inputs[0]);
  if (scheduler.shape(operation.outputs[0]).size() == reduced.size()) {
    return layout;
  }
  Axes kept = memory_order(layout, reduced.size());
  std::erase_if(kept, [&](std::int64_t axis) { return reduced[axis]; });
  return std::ranges::is_sorted(kept) ? layout : Layout::RowMajor;
}

void schedule_reduce(Scheduler& scheduler, OperationIndex head, const Reduction& reduction) {
  const Call call = scheduler.call(head);
  const Operation& operation = call.operation();
  if (element_count(call.shape(0)) == 0) {
    schedule_plain(scheduler, head);
    return;
  }
  const std::vector<bool> reduced = reduced_axes(call);
  const Layout layout = choose_layout(scheduler, operation, reduced);

  // In memory order, neighbouring axes that are both reduced or both kept are one. That leaves
  // sizes that are kept at the even places and reduced at the odd ones.
  Shape sizes{1};
  for (const std::int64_t axis : memory_order(layout, reduced.size())) {
    if (call.shape(0)[axis] != 1 && reduced[axis] != (sizes.size() % 2 == 0)) {
      sizes.push_back(1);
    }
    sizes.back() *= call.shape(0)[axis];
  }
  Slot slot = scheduler.read(operation.inputs[0], layout);
  for (std::int64_t place = 1; place < std::ssize(sizes); place += 2) {
    const AxisSplit split(sizes, place);
    const Slot result = scheduler.scratch(split.outer * split.inner);
    scheduler.add(reduce_step(reduction, split, slot, result));
    slot = result;
    sizes[place] = 1;
  }
  const bool keeps_axes = scheduler.shape(operation.outputs[0]).size() == reduced.size();
  scheduler.alias(operation.outputs[0], keeps_axes ? layout : Layout::RowMajor, slot);
}

}  // namespace

std::optional<Match> match_reduce(const GraphView& view, OperationIndex head) {
  for (const Reduction& reduction : reductions) {
    if (view.operation(head).is(reduction.type) && view.is_float(head)) {
      return ready_match(
          {head}, [=](Scheduler& scheduler) { schedule_reduce(scheduler, head, reduction); });
    }
  }
  return std::nullopt;
}

}  // namespace stagewise::cpu
