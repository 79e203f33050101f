#include "libpipeline/backends/cpu/steps/winograd_weights.hpp"

#include "graph/tensor/strided.hpp"

namespace stagewise::cpu {
namespace {

/// For each piece, row and column, the number of that tap in the kernel; -1 past its end.
Integers taps_by_piece(const WinogradPlan& plan) {
  const auto& [z, y, x] = plan.axes;
  Integers taps;
  for_each_position(Shape{z.pieces(), y.pieces(), x.pieces(), y.taps(), x.taps()}, [&](Sizes at) {
    const std::int64_t row = at[1] * y.taps() + at[3];
    const std::int64_t column = at[2] * x.taps() + at[4];
    taps.push_back(row < y.window.kernel && column < x.window.kernel
                       ? at[0] * z.tap_stride + row * y.tap_stride + column * x.tap_stride
                       : -1);
  });
  return taps;
}

/// Each row of `wide` is float32 panels, and of the result the same as `panels` lie.
Tensor narrowed(const Tensor& wide, const Panels& panels) {
  Tensor result = allocate_tensor(ElementType::Float32, {wide.shape()[0], panels.floats()});
  for (std::int64_t row = 0; row < wide.shape()[0]; ++row) {
    panels.narrow(&wide.values<float>()[row * wide.shape()[1]],
                  &result.values<float>()[row * panels.floats()]);
  }
  return result;
}

}  // namespace

WinogradWeights::WinogradWeights(const Filters& filters, Tensor packed)
    : filters_(filters), packed_(std::move(packed)) {
  for (std::int64_t group = 0; group < filters.groups; ++group) {
    const float* const own =
        direct() + group * filters.floats_per_group() + filters.panels.floats();
    bias_.insert(bias_.end(), own, own + filters.panels.columns);
  }
}

/// The direct weights of a block's groups as one panel, which is a vector wide like theirs.
std::vector<float> WinogradWeights::merged(const WinogradPlan& plan, std::int64_t block) const {
  const std::int64_t together = filters_.groups / plan.blocks;
  const std::int64_t lanes = filters_.panels.routines.lanes;
  const std::int64_t columns = filters_.panels.columns;
  std::vector<float> panel(together * filters_.panels.floats());
  float* line = panel.data();
  for_each_position(Shape{filters_.taps(), together, filters_.channels}, [&](Sizes at) {
    const float* const own = direct() + (block * together + at[1]) * filters_.floats_per_group();
    std::copy_n(own + (at[0] * filters_.channels + at[2]) * lanes, columns, line + at[1] * columns);
    line += lanes;
  });
  return panel;
}

Tensor WinogradWeights::transform(const WinogradPlan& plan) const {
  const Panels wide = plan.panels.widened();
  const std::int64_t channels = plan.channels / plan.blocks;
  const Integers taps = taps_by_piece(plan);
  const std::int64_t taps_in_piece = std::ssize(taps) / plan.pieces();
  const std::vector<float> zeros(channels * wide.routines.panel_width);
  Tensor result =
      allocate_tensor(ElementType::Float32, {plan.form.points() * plan.blocks, wide.floats()});
  float* target = result.values<float>().data();
  for (std::int64_t block = 0; block < plan.blocks; ++block) {
    const auto shared = plan.blocks < filters_.groups ? merged(plan, block) : std::vector<float>();
    const float* source =
        shared.empty() ? direct() + block * filters_.floats_per_group() : shared.data();
    for (std::int64_t rest = wide.padded_columns(); rest > 0; rest -= wide.routines.panel_width) {
      const std::int64_t count = channels * std::min(wide.routines.panel_width, rest);
      const auto runs = mapped(
          taps, [&](std::int64_t tap) { return tap < 0 ? zeros.data() : source + tap * count; });
      for (std::int64_t piece = 0; piece < plan.pieces(); ++piece, target += count) {
        plan.form.transform_weights(&runs[piece * taps_in_piece], count, target,
                                    plan.blocks * wide.floats());
      }
      source += filters_.taps() * count;
    }
  }
  return plan.panels.routines.weights_per_word > 1 ? narrowed(result, plan.panels) : result;
}

const WinogradWeights::Transformed& WinogradWeights::prepare(const WinogradPlan& plan) const {
  const std::lock_guard lock(mutex_);
  Transformed& own = transformed_[plan.form.points()];
  if (!own.panels) {
    Tensor panels = transform(plan);
    own.pairings = Pairings(plan.panels, panels.values<float>().data(), panels.shape()[0],
                            plan.panels.floats());
    own.panels = std::move(panels);
  }
  return own;
}

}  // namespace stagewise::cpu
