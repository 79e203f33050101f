#pragma once

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/steps/plane.hpp"

/// The parts of the depthwise kernel that the quantised one uses too.
namespace stagewise::cpu {

/// Rows of one float for each channel: the bias, and then each tap.
Tensor pack_depthwise(const Tensor& weights, const ChannelAffine& affine, Packing& packing);

/// It takes no residual.
RowStep depthwise_rows(const Plane& plane, Slot input, Tensor packed, const EpilogueTarget& target);

}  // namespace stagewise::cpu
