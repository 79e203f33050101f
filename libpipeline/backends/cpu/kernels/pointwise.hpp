#pragma once

#include "libpipeline/backends/cpu/fusion/epilogue.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"

namespace stagewise::cpu {

/// Where a kernel with an epilogue writes, and how much of the epilogue it does itself.
struct EpilogueTarget {
  Slot output;
  Slot residual;
  Activation activation;
};

/// Adds the step that `make_step` builds for the head. A residual that turns out to need
/// broadcasting is added afterwards, by a step of its own.
void schedule_with_epilogue(Scheduler& scheduler, const Epilogue& epilogue, Layout layout,
                            const std::function<Step(const EpilogueTarget&)>& make_step);

}  // namespace stagewise::cpu
