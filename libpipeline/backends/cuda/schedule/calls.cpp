#include "libpipeline/backends/cuda/schedule/calls.hpp"

#include <cuda.h>

#include <map>
#include <mutex>

#include "graph/base/error.hpp"
#include "libpipeline/backends/cuda/device/launch.hpp"

namespace stagewise::cuda {
namespace {

/// The few calls that the runtime library has no counterpart for.
class Driver {
 public:
  static Driver& get() {
    static auto* const driver = new Driver;
    return *driver;
  }

  void push_context(int device) { require(push_(primary_context(device))); }
  void pop_context() const {
    CUcontext popped = nullptr;
    pop_(&popped);
  }

 private:
  template <typename Function>
  static Function* find(const char* name) {
    void* const function = find_in_driver(name);
    if (function == nullptr) {
      fail_at_runtime("NVIDIA's driver is missing, or lacks {}", name);
    }
    return reinterpret_cast<Function*>(function);
  }

  static void require(CUresult status) {
    // The driver and the runtime give their common errors the same numbers.
    check(static_cast<cudaError_t>(status), "choosing the device");
  }

  /// The context that the runtime library uses too. It is kept for the life of the process.
  CUcontext primary_context(int ordinal) {
    const std::lock_guard lock(mutex_);
    CUcontext& context = contexts_[ordinal];
    if (context == nullptr) {
      CUdevice device = 0;
      require(find<decltype(cuInit)>("cuInit")(0));
      require(find<decltype(cuDeviceGet)>("cuDeviceGet")(&device, ordinal));
      require(
          find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain")(&context, device));
    }
    return context;
  }

  CUresult (*push_)(CUcontext) = find<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2");
  CUresult (*pop_)(CUcontext*) = find<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2");
  std::mutex mutex_;
  std::map<int, CUcontext> contexts_;
};

}  // namespace

void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // Or the next launch would report it again.
    fail_at_runtime("CUDA, while {}: {}", doing, cudaGetErrorString(status));
  }
}

void check(cudnnStatus_t status, std::string_view doing) {
  if (status != CUDNN_STATUS_SUCCESS) {
    cudaGetLastError();
    fail_at_runtime("cuDNN, while {}: {}", doing, cudnnGetErrorString(status));
  }
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    cudaGetLastError();
    fail_at_runtime("cuBLASLt, while {}: {}", doing, cublasLtGetStatusString(status));
  }
}

OnDevice::OnDevice(int device) {
  Driver::get().push_context(device);
}

OnDevice::~OnDevice() {  // NOLINT(bugprone-exception-escape): the constructor has found the driver.
  Driver::get().pop_context();
}

}  // namespace stagewise::cuda
