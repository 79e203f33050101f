#pragma once

#include "libpipeline/backends/cpu/cpu_backend.hpp"

namespace stagewise {

/// Those that this machine can use for models, in order of preference. The last takes every
/// operator that any does.
inline Backends available_backends() {
  return {make_cpu_backend()};
}

}  // namespace stagewise
