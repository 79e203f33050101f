#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <string_view>

#include "graph/base/non_copyable.hpp"

/// Calling NVIDIA's libraries.
namespace stagewise::cuda {

/// Each throws for a failure, and says that it happened while `doing` that.
void check(cudaError_t status, std::string_view doing);
void check(cudnnStatus_t status, std::string_view doing);
void check(cublasStatus_t status, std::string_view doing);

template <typename Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls `create(&handle, arguments...)`, and `destroy(handle)` when the last copy goes.
template <typename Status, typename Handle, typename Create, typename... Arguments>
Shared<Handle> make(Status (*destroy)(Handle), Create create, Arguments... arguments) {
  Handle handle{};
  check(create(&handle, arguments...), "making a handle");
  return {handle, destroy};
}

/// Makes a device the calling thread's for a while, and leaves the thread as it found it.
/// `cudaSetDevice` could not: going back to a device that nobody has used would start that device.
class OnDevice : NonCopyable {
 public:
  explicit OnDevice(int device);
  ~OnDevice();
};

}  // namespace stagewise::cuda
