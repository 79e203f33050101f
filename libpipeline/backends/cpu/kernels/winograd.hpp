#pragma once

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/steps/winograd_weights.hpp"

namespace stagewise::cpu {

/// A channels-last convolution by Winograd's algorithm, which takes up to four times fewer
/// multiplications and as many times more weights.
Step winograd_step(const WinogradPlan& plan, std::shared_ptr<const WinogradWeights> weights,
                   Slot input, const EpilogueTarget& target);

}  // namespace stagewise::cpu
