#pragma once

#include "graph/ops/window.hpp"
#include "libpipeline/backends/cuda/schedule/schedule.hpp"

/// Viewing arrays in the two spatial dimensions that cuDNN needs.
namespace stagewise::cuda {

/// An [N, C, W] as [N, C, 1, W]; any other array as it is.
inline Array planar(Array array) {
  if (array.shape.size() == 3) {
    array.strides.insert(array.strides.begin() + 2, array.strides[2] * array.shape[2]);
    array.shape.insert(array.shape.begin() + 2, 1);
  }
  return array;
}

inline Window planar(Window window) {
  if (window.size() == 1) {
    window.insert(window.begin(), WindowAxis());
  }
  return window;
}

}  // namespace stagewise::cuda
