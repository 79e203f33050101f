#pragma once

#include "libpipeline/backends/cpu/schedule/scheduler.hpp"
#include "libpipeline/backends/cpu/simd/pointwise.hpp"

/// Steps along the channels of images, which go row by row and so can join a chain.
namespace stagewise::cpu {

/// Whether it is a float32 [N, C, H, W] that was made channels-last, with channels to fill vectors.
bool is_image(const Scheduler& scheduler, OperandIndex operand);

/// `activation(image * scales + shifts)`, for any number of spatial axes. Both views have a stride
/// for the images, and then a number for each channel.
void schedule_channel_scaling(Scheduler& scheduler, OperandIndex image, const View& scales,
                              const View& shifts, OperandIndex output,
                              const Activation& activation);

/// The product of an image and one number for each channel. False if the factors are not that.
bool schedule_channel_gate(Scheduler& scheduler, std::array<OperandIndex, 2> factors,
                           OperandIndex output, const Activation& activation);

/// A `Concat` along the channels. False unless its inputs are images.
bool schedule_channel_concat(Scheduler& scheduler, const Operation& concat);

}  // namespace stagewise::cpu
