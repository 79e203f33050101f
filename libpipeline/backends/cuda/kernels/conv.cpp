// Convolution over one or two axes with constant weights, channels-last: by cuDNN, or as a
// matrix product where the window is one pixel and the precision is float32.

#include "graph/ops/conv.hpp"

#include <algorithm>
#include <atomic>

#include "libpipeline/backends/cuda/kernels/planar.hpp"
#include "libpipeline/backends/cuda/kernels/product.hpp"
#include "libpipeline/backends/fusion/conv.hpp"

namespace stagewise::cuda {
namespace {

constexpr std::string_view describing = "describing a convolution";

int narrow(std::int64_t size) {
  return static_cast<int>(size);
}

cudnnDataType_t data_type(ElementType type) {
  return type == ElementType::Float16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

Shared<cudnnTensorDescriptor_t> describe_tensor(ElementType type, const Shape& shape) {
  auto tensor = make(cudnnDestroyTensorDescriptor, cudnnCreateTensorDescriptor);
  check(
      cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NHWC, data_type(type), narrow(shape[0]),
                                 narrow(shape[1]), narrow(shape[2]), narrow(shape[3])),
      describing);
  return tensor;
}

/// All its arrays have four axes, and the window's padding is the same on both sides.
class ConvStep {
 public:
  struct Arrays {
    Array input;
    Array weights;
    Array bias;
    Array addend;
    Array output;
  };

  ConvStep(Scheduler& scheduler, Arrays arrays, const Window& window, bool rectifies)
      : arrays_(std::move(arrays)),
        input_(describe_tensor(type(), arrays_.input.shape)),
        bias_(describe_tensor(type(), {1, arrays_.output.shape[1], 1, 1})),
        output_(describe_tensor(type(), arrays_.output.shape)),
        rectifies_(rectifies) {
    const Shape& filters = arrays_.weights.shape;
    check(cudnnSetFilter4dDescriptor(weights_.get(), data_type(type()), CUDNN_TENSOR_NHWC,
                                     narrow(filters[0]), narrow(filters[3]), narrow(filters[1]),
                                     narrow(filters[2])),
          describing);
    const WindowAxis& y = window[0];
    const WindowAxis& x = window[1];
    check(cudnnSetConvolution2dDescriptor(window_.get(), narrow(y.pad_before), narrow(x.pad_before),
                                          narrow(y.stride), narrow(x.stride), narrow(y.dilation),
                                          narrow(x.dilation), CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT),
          describing);
    check(cudnnSetConvolutionGroupCount(window_.get(), narrow(arrays_.input.shape[1] / filters[3])),
          describing);
    check(cudnnSetConvolutionMathType(window_.get(), scheduler.setting().arithmetic.allows_tf32
                                                         ? CUDNN_TENSOR_OP_MATH
                                                         : CUDNN_FMA_MATH),
          describing);
    check(cudnnSetActivationDescriptor(
              activation_.get(), rectifies ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
              CUDNN_PROPAGATE_NAN, 0),
          describing);
    // Some of cuDNN's fused kernels for TensorFloat-32 turn a NaN into a number.
    *can_fuse_ = !scheduler.setting().arithmetic.allows_tf32 || type() == ElementType::Float16;
    choose_algorithm(scheduler);
    plan_unfused_ending();
  }

  void operator()(const Frame& frame) const {
    if (*can_fuse_) {
      const cudnnStatus_t status = run_fused(frame);
      if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) {
        check(status, "convolving");
        return;
      }
      *can_fuse_ = false;
    }
    check(cudnnConvolutionForward(frame.cudnn, &one, input_.get(), frame.address(arrays_.input),
                                  weights_.get(), frame.address(arrays_.weights), window_.get(),
                                  algorithm_, frame.address(scratch_), scratch_.bytes(), &zero,
                                  output_.get(), frame.address(arrays_.output)),
          "convolving");
    for (const Step& step : ending_) {
      step(frame);
    }
  }

 private:
  static constexpr float one = 1;
  static constexpr float zero = 0;

  ElementType type() const { return arrays_.input.type; }

  /// The first is the one on tensor cores. With any other, cuDNN's fused call always rectifies.
  void choose_algorithm(Scheduler& scheduler) {
    std::size_t bytes = 0;
    const auto ask = [&] {
      return cudnnGetConvolutionForwardWorkspaceSize(scheduler.setting().cudnn, input_.get(),
                                                     weights_.get(), window_.get(), output_.get(),
                                                     algorithm_, &bytes);
    };
    if (ask() != CUDNN_STATUS_SUCCESS) {
      algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
      *can_fuse_ = false;
      check(ask(), "choosing how to convolve");
    }
    scratch_ =
        scheduler.make(ElementType::Int64, {ceil_divide(static_cast<std::int64_t>(bytes), 8)});
  }

  void plan_unfused_ending() {
    const Array& output = arrays_.output;
    Array bias = arrays_.bias;
    bias.shape = {output.shape[1], 1, 1};
    bias.strides = {1, 1, 1};
    if (arrays_.addend) {
      ending_.push_back(map_step(MapKind::Add, {output, arrays_.addend}, output));
    }
    ending_.push_back(map_step(MapKind::Add, {output, bias}, output,
                               rectifies_ ? Activation{.bounds = {.low = 0}} : Activation()));
  }

  /// It does not read an addend whose factor is 0.
  cudnnStatus_t run_fused(const Frame& frame) const {
    const Array& addend = arrays_.addend;
    return cudnnConvolutionBiasActivationForward(
        frame.cudnn, &one, input_.get(), frame.address(arrays_.input), weights_.get(),
        frame.address(arrays_.weights), window_.get(), algorithm_, frame.address(scratch_),
        scratch_.bytes(), addend ? &one : &zero, output_.get(),
        frame.address(addend ? addend : arrays_.output), bias_.get(), frame.address(arrays_.bias),
        activation_.get(), output_.get(), frame.address(arrays_.output));
  }

  Arrays arrays_;
  Shared<cudnnTensorDescriptor_t> input_;
  Shared<cudnnTensorDescriptor_t> bias_;
  Shared<cudnnTensorDescriptor_t> output_;
  Shared<cudnnFilterDescriptor_t> weights_ =
      make(cudnnDestroyFilterDescriptor, cudnnCreateFilterDescriptor);
  Shared<cudnnConvolutionDescriptor_t> window_ =
      make(cudnnDestroyConvolutionDescriptor, cudnnCreateConvolutionDescriptor);
  Shared<cudnnActivationDescriptor_t> activation_ =
      make(cudnnDestroyActivationDescriptor, cudnnCreateActivationDescriptor);
  bool rectifies_;
  cudnnConvolutionFwdAlgo_t algorithm_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  Array scratch_;
  /// cuDNN tells only when it is called, which is before any capture.
  std::shared_ptr<std::atomic<bool>> can_fuse_ = std::make_shared<std::atomic<bool>>(true);
  std::vector<Step> ending_;
};

/// cuDNN pads both sides alike and takes no empty input, so any other padding is done in a copy.
Array evenly_padded(Scheduler& scheduler, const Array& input, Window& window) {
  const ElementType type = scheduler.setting().arithmetic.type;
  const auto is_even = [](const WindowAxis& axis) {
    return axis.pad_before == axis.pad_after && axis.input > 0;
  };
  if (std::ranges::all_of(window, is_even)) {
    return scheduler.dense(input, Layout::ChannelsLast, type);
  }
  Shape shape = input.shape;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    shape[2 + axis] += window[axis].pad_before + window[axis].pad_after;
  }
  Array padded = scheduler.make(type, shape, Layout::ChannelsLast);
  scheduler.map(MapKind::Copy, {scheduler.constant(Uploaded(Tensor(type, {})))}, padded);
  Array inside{padded.slot, type, input.shape, padded.strides};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    inside.offset += std::exchange(window[axis].pad_before, 0) * padded.strides[2 + axis];
  }
  scheduler.map(MapKind::Copy, {input}, inside);
  return padded;
}

/// Whether each pixel of the output is one pixel of the input times a matrix.
bool is_pixelwise(const Array& input, const Array& weights, const Window& window) {
  return weights.shape[3] == input.shape[1] &&
         std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.pad_before == 0 && axis.pad_after == 0;
         });
}

/// In exact float32 cuDNN transposes every array to channels-first and back, and cuBLASLt does not.
Array multiply_pixels(Scheduler& scheduler, Array input, const Array& weights, const Array& bias,
                      const Window& window, const Fused& fused, const Shape& shape) {
  for (std::size_t axis = 0; axis < 2; ++axis) {
    input.shape[2 + axis] = window[axis].output;
    input.strides[2 + axis] *= window[axis].stride;
  }
  const std::int64_t channels = input.shape[1];
  const Array pixels = as_matrix(scheduler.dense(input, Layout::ChannelsLast, weights.type),
                                 input.shape[0] * input.shape[2] * input.shape[3], channels);
  const Array product = schedule_product(
      scheduler, {pixels, transposed(as_matrix(weights, shape[1], channels)), 1, bias, fused});
  return {product.slot, product.type, shape, strides_of(Layout::ChannelsLast, shape)};
}

void schedule_conv(Scheduler& scheduler, const Epilogue& epilogue, const Uploaded& weights,
                   const Uploaded& bias) {
  const OperationIndex head = epilogue.operations.front();
  Window window = planar(conv_window(scheduler.call(head)));
  const Array given = planar(scheduler.at(scheduler.operation(head).inputs[0]));
  const Array filters = scheduler.constant(weights);
  const Shape& shape = scheduler.shape(epilogue.scaled);
  schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](const Fused& fused) {
    if (!scheduler.setting().arithmetic.allows_tf32 && is_pixelwise(given, filters, window)) {
      return multiply_pixels(scheduler, given, filters, scheduler.constant(bias), window, fused,
                             shape);
    }
    const Array input = evenly_padded(scheduler, given, window);
    Array output = scheduler.make(input.type, shape, Layout::ChannelsLast);
    scheduler.add(ConvStep(
        scheduler, {input, filters, scheduler.constant(bias), planar(fused.addend), planar(output)},
        window, fused.rectifies));
    return output;
  });
}

}  // namespace

std::optional<Match> match_cudnn(const GraphView& view, OperationIndex head) {
  if (!is_constant_conv(view, head) || view.call(head).rank(1) > 4) {
    return std::nullopt;
  }
  const Epilogue epilogue = match_conv_epilogue(view, head, true);
  const auto build = [epilogue, call = view.call(head)](Arithmetic arithmetic) -> Kernel {
    const Shape& shape = call.shape(1);
    const Tensor filters =
        reshaped(scaled_weights(call.value(1), epilogue.affine.scale, arithmetic.type),
                 {shape[0], shape[1], shape.size() == 4 ? shape[2] : 1, shape.back()});
    return [epilogue, bias = upload(epilogue.affine.shift, arithmetic.type),
            weights = Uploaded(evaluate_operator(
                "Transpose", {filters}, {{"perm", Integers{0, 2, 3, 1}}}))](Scheduler& scheduler) {
      schedule_conv(scheduler, epilogue, weights, bias);
    };
  };
  return Match{epilogue.operations, build, view.operation(head).inputs[1]};
}

}  // namespace stagewise::cuda
