#pragma once

/// What this machine has to offer as a worker.
namespace stagewise {

/// Of one thread, on a matrix product. It takes a few hundredths of a second.
double measure_gflops();

}  // namespace stagewise
