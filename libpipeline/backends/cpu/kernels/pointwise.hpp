#pragma once

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finishing a kernel's epilogue with elementwise steps.
namespace stagewise::cpu {

/// For an operation of two inputs that `PointwiseRoutines::combine` can do.
std::optional<BinaryKind> binary_kind(const Operation& operation);

/// The layout for the broadcast of two inputs to `shape`. It is channels-last if a full-sized input
/// is. An input of lower rank has no such layout, so it must then vary along one axis at most.
Layout broadcast_layout(const Scheduler& scheduler, std::array<OperandIndex, 2> inputs,
                        const Shape& shape);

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
