#pragma once

#include "graph/ops/pad.hpp"
#include "libpipeline/backends/cpu/schedule/scheduler.hpp"

/// Padding as a step, for kernels that need a border.
namespace stagewise::cpu {

/// Puts `input` into `target` inside a border of `filler`. No padding may be negative.
void schedule_padded_copy(Scheduler& scheduler, OperandIndex input,
                          const std::vector<Padding>& pads, const Tensor& filler, Slot target,
                          Layout layout);

}  // namespace stagewise::cpu
