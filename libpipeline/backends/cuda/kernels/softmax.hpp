#pragma once

#include "libpipeline/backends/cuda/schedule/scheduler.hpp"

/// Softmax as a step, for the kernels that need one.
namespace stagewise::cuda {

/// Along the last axis of what the scores and the mask, if there is one, broadcast to. Only the
/// flags of `job` count.
Array schedule_softmax(Scheduler& scheduler, const Array& scores, const Array& mask, Softmax job);

}  // namespace stagewise::cuda
