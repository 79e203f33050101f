#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

/// The calls that the cuda backend makes, done on the host as their documents describe them. It
/// tests the backend's own logic and kernels, and says nothing of how the real libraries behave.
namespace stagewise::simulator {

using Work = std::function<void()>;

/// It is done only when something waits for the stream, so that a missing wait gives wrong results.
void enqueue(cudaStream_t stream, Work work);

/// Ends the process unless those bytes are within one block of device memory.
void require_on_device(const void* start, std::size_t bytes);

/// As `cudaDeviceSynchronize`, as far as it concerns other threads: it breaks their captures.
void synchronise_device();

}  // namespace stagewise::simulator
