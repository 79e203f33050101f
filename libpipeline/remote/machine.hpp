#pragma once

#include <cstdint>

/// What this machine has to offer as a worker.
namespace stagewise {

/// Of one thread, on a matrix product. It takes a few hundredths of a second.
double measure_gflops();

/// The bytes that are free now, within the limits of this process's control groups.
std::int64_t free_memory();

}  // namespace stagewise
