// Channels-last convolutions. The fused call refuses groups, so that the way around it is tested.

#include <cudnn.h>

#include <cmath>

#include "libpipeline/backends/cuda/device/elements.hpp"
#include "tests/libpipeline/backends/cuda/simulator/simulator.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
struct cudnnTensorStruct {
  std::int64_t at(std::int64_t item, std::int64_t channel, std::int64_t y, std::int64_t x) const {
    return ((item * height + y) * width + x) * channels + channel;
  }

  stagewise::cuda::Elements over(const void* data) const {
    const bool is_half = type == CUDNN_DATA_HALF;
    stagewise::simulator::require_on_device(data, at(items, 0, 0, 0) * (is_half ? 2 : 4));
    return {const_cast<void*>(data),
            is_half ? stagewise::ElementType::Float16 : stagewise::ElementType::Float32};
  }

  cudnnDataType_t type;
  std::int64_t items;
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  struct Axis {
    std::int64_t source(std::int64_t position, std::int64_t tap) const {
      return position * stride + tap * dilation - pad;
    }
    std::int64_t output(std::int64_t input, std::int64_t taps) const {
      return (input + 2 * pad - (taps - 1) * dilation - 1) / stride + 1;
    }

    std::int64_t pad;
    std::int64_t stride;
    std::int64_t dilation;
  };

  Axis y;
  Axis x;
  int groups = 1;
  bool uses_tensor_cores = false;
};
struct cudnnActivationStruct {
  bool rectifies = false;
};

namespace {

using stagewise::cuda::Elements;

constexpr std::size_t scratch_bytes = 1000;

template <typename Object>
cudnnStatus_t create(Object** made) {
  *made = new Object;
  return CUDNN_STATUS_SUCCESS;
}

template <typename Object>
cudnnStatus_t destroy(Object* object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(cudnnTensorStruct& target, cudnnTensorFormat_t format,
                       const cudnnTensorStruct& sizes) {
  target = sizes;
  return format == CUDNN_TENSOR_NHWC && sizes.at(sizes.items, 0, 0, 0) > 0 ? CUDNN_STATUS_SUCCESS
                                                                           : CUDNN_STATUS_BAD_PARAM;
}

struct Convolution {
  bool fits() const {
    return in.channels == filter.channels * window.groups && out.channels == filter.items &&
           in.items == out.items && out.height == window.y.output(in.height, filter.height) &&
           out.width == window.x.output(in.width, filter.width) && in.type == filter.type &&
           in.type == out.type;
  }

  float sum_at(std::int64_t item, std::int64_t channel, std::int64_t y, std::int64_t x) const {
    const std::int64_t first = channel / (out.channels / window.groups) * filter.channels;
    double sum = 0;
    for (std::int64_t tap = 0; tap < filter.height * filter.width; ++tap) {
      const std::int64_t row = window.y.source(y, tap / filter.width);
      const std::int64_t column = window.x.source(x, tap % filter.width);
      const bool is_inside = row >= 0 && row < in.height && column >= 0 && column < in.width;
      for (std::int64_t own = 0; is_inside && own < filter.channels; ++own) {
        sum += input.load<double>(in.at(item, first + own, row, column)) *
               weights.load<double>(filter.at(channel, own, 0, tap));
      }
    }
    return static_cast<float>(sum);
  }

  void operator()() const {
    for (std::int64_t at = 0; at < out.at(out.items, 0, 0, 0); ++at) {
      const std::int64_t pixel = at / out.channels;
      float value = sum_at(pixel / out.width / out.height, at % out.channels,
                           pixel / out.width % out.height, pixel % out.width);
      value += bias.data != nullptr ? bias.load<float>(at % out.channels) : 0;
      value += addend.data != nullptr ? addend.load<float>(at) : 0;
      // On an H100, some of the kernels for TensorFloat-32 rectify a NaN into a number.
      const bool loses_nan = window.uses_tensor_cores && in.type == CUDNN_DATA_FLOAT;
      output.store(at, rectifies && (value < 0 || (loses_nan && std::isnan(value))) ? 0 : value);
    }
  }

  cudnnTensorStruct in;
  cudnnTensorStruct filter;
  cudnnTensorStruct out;
  cudnnConvolutionStruct window;
  Elements input;
  Elements weights;
  Elements output;
  Elements bias;
  Elements addend;
  bool rectifies = false;
};

cudnnStatus_t enqueue(cudnnHandle_t handle, const Convolution& convolution, void* scratch,
                      std::size_t bytes) {
  if (!convolution.fits() || bytes < scratch_bytes) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  stagewise::simulator::require_on_device(scratch, bytes);
  stagewise::simulator::enqueue(handle->stream, [=] {
    std::fill_n(static_cast<std::uint8_t*>(scratch), bytes, 0xFF);
    convolution();
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

std::size_t cudnnGetVersion() {
  return CUDNN_VERSION;
}

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "a simulated fault";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* made) {
  return create(made);
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t object) {
  stagewise::simulator::synchronise_device();
  return destroy(object);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) {
  return create(made);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t object) {
  return destroy(object);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) {
  return create(made);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t object) {
  return destroy(object);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) {
  return create(made);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t object) {
  return destroy(object);
}

cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* made) {
  return create(made);
}

cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t object) {
  return destroy(object);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*tensor, format, {type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*filter, format, {type, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t /*type*/) {
  *window = {{pad_h, u, dilation_h}, {pad_w, v, dilation_w}};
  return mode == CUDNN_CROSS_CORRELATION ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
  window->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window,
                                          cudnnMathType_t type) {
  window->uses_tensor_cores = type != CUDNN_FMA_MATH;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                           cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t /*nan*/, double /*coefficient*/) {
  activation->rectifies = mode == CUDNN_ACTIVATION_RELU;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*in*/, cudnnFilterDescriptor_t /*filter*/,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t /*out*/,
    cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  *bytes = scratch_bytes;
  const bool is_refused =
      window->x.dilation > 1 && algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  return is_refused ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* /*alpha*/,
                                      cudnnTensorDescriptor_t in, const void* x,
                                      cudnnFilterDescriptor_t filter, const void* w,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t /*algorithm*/, void* scratch,
                                      std::size_t bytes, const void* /*beta*/,
                                      cudnnTensorDescriptor_t out, void* y) {
  const cudnnTensorStruct& taps = *filter;
  return enqueue(handle, {*in, taps, *out, *window, in->over(x), taps.over(w), out->over(y)},
                 scratch, bytes);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* /*alpha1*/, cudnnTensorDescriptor_t in, const void* x,
    cudnnFilterDescriptor_t filter, const void* w, cudnnConvolutionDescriptor_t window,
    cudnnConvolutionFwdAlgo_t /*algorithm*/, void* scratch, std::size_t bytes, const void* alpha2,
    cudnnTensorDescriptor_t added, const void* z, cudnnTensorDescriptor_t biases, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t out, void* y) {
  if (window->groups > 1) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  const cudnnTensorStruct& taps = *filter;
  const Elements addend = *static_cast<const float*>(alpha2) != 0 ? added->over(z) : Elements();
  return enqueue(handle,
                 {*in, taps, *out, *window, in->over(x), taps.over(w), out->over(y),
                  biases->over(bias), addend, activation->rectifies},
                 scratch, bytes);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
