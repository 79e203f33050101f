#pragma once

#include <stagewise/pipeline.hpp>

#include "actors/threads/compute_pool.hpp"
#include "graph/backend/backend.hpp"
#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/shape.hpp"

/// Checks on the options and the ports that users state.
namespace stagewise {

inline void check_option(std::string_view option, int value, int most) {
  if (value < 0 || value > most) {
    fail("{} is {}, but must be from 1 to {}, or 0 for the default", option, value, most);
  }
}

inline void check_executor_options(const Options& options) {
  check_option("threads", options.threads, limits::threads);
  check_option("in_flight", options.in_flight, std::numeric_limits<int>::max());
  if (options.in_flight_bytes < 0) {
    fail("in_flight_bytes is {}, but must not be negative", options.in_flight_bytes);
  }
}

inline int threads_in(const Options& options) {
  return options.threads > 0 ? options.threads : ComputePool::available_cores();
}

/// In the order of `Precision`.
inline std::vector<std::string> precision_names() {
  return {"f32", "bf16", "tf32", "f16"};
}

/// In the order of `Weights`.
inline std::vector<std::string> weights_names() {
  return {"stored", "f32", "bf16", "q8", "q4"};
}

inline Tuning tuning_of(const Options& options) {
  return {options.precision.value_or(Precision::Float32), options.low_memory};
}

/// `role` is "input" or the like.
inline void check_declared(const TensorInfo& port, std::string_view role) {
  if (port.type == ElementType::Undefined) {
    fail("{} {} has no element type", role, quote(port.name));
  }
  check_limits(port.type, port.shape.value_or(Shape()));
}

}  // namespace stagewise
