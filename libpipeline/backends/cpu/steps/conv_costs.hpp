#pragma once

#include "libpipeline/backends/cpu/steps/winograd_plan.hpp"

/// Which algorithm is the fastest for a convolution. `filters` are in the precision that is
/// allowed.
namespace stagewise::cpu {

/// None if the direct algorithm is faster.
std::optional<WinogradPlan> best_winograd_plan(const Window& window, std::int64_t images,
                                               const Filters& filters);

/// Whether going tap by tap beats both the direct algorithm and that plan.
bool is_faster_by_taps(const Window& window, std::int64_t images, const Filters& filters,
                       const std::optional<WinogradPlan>& plan);

}  // namespace stagewise::cpu
