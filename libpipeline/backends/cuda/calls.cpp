#include "libpipeline/backends/cuda/calls.hpp"

#include "graph/error.hpp"

namespace stagewise::cuda {

void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // Or the next launch would report it again.
    fail("CUDA, while {}: {}", doing, cudaGetErrorString(status));
  }
}

void check(cudnnStatus_t status, std::string_view doing) {
  if (status != CUDNN_STATUS_SUCCESS) {
    cudaGetLastError();
    fail("cuDNN, while {}: {}", doing, cudnnGetErrorString(status));
  }
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    cudaGetLastError();
    fail("cuBLASLt, while {}: {}", doing, cublasLtGetStatusString(status));
  }
}

OnDevice::OnDevice(int device) : before_(device) {
  check(cudaGetDevice(&before_), "looking for a device");
  check(cudaSetDevice(device), "choosing the device");
  // Going back to a device that nobody has used would start it.
  before_ = before_ == 0 ? device : before_;
}

OnDevice::~OnDevice() {
  cudaSetDevice(before_);
}

}  // namespace stagewise::cuda
