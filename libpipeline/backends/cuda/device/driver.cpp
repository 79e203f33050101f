#include <dlfcn.h>

#include "libpipeline/backends/cuda/device/launch.hpp"

namespace stagewise::cuda {

void* find_in_driver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return driver != nullptr ? dlsym(driver, name) : nullptr;
}

}  // namespace stagewise::cuda
