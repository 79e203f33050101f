#pragma once

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cpu/schedule/scheduler.hpp"

/// Convolutions that go tap by tap, and add each tap's share to a channels-last output.
namespace stagewise::cpu {

/// The positions of a window for which one tap lies inside the input.
struct TapReach {
  TapReach(const Window& window, Sizes tap);

  /// For each spatial axis: how many there are, the first, and the input position under it.
  Shape counts;
  Shape first;
  Shape source;
};

/// Sets every pixel to the bias.
void schedule_bias_fill(Scheduler& scheduler, const Shape& shape, Slot bias, Slot output);

/// `target += source`. No two elements of `target` may be the same.
Step add_step(Sizes shape, const View& target, const View& source);

}  // namespace stagewise::cpu
