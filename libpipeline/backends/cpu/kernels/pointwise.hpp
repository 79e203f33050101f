#pragma once

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finishing a kernel's epilogue with elementwise steps.
namespace stagewise::cpu {

/// Where a kernel with an epilogue writes, and how much of the epilogue it does itself.
struct EpilogueTarget {
  Slot output;
  Slot residual;
  Activation activation;
};

/// Has `add_steps` add those of the head. A residual that turns out to need
/// broadcasting is added afterwards, by a step of its own.
void schedule_with_epilogue(Scheduler& scheduler, const Epilogue& epilogue, Layout layout,
                            const std::function<void(const EpilogueTarget&)>& add_steps);

}  // namespace stagewise::cpu
