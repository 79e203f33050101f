// Depthwise convolution over one or two spatial axes, channels-last.

#include "libpipeline/backends/cpu/simd/depthwise.hpp"

#include "graph/ops/conv.hpp"
#include "libpipeline/backends/cpu/kernels/conv.hpp"
#include "libpipeline/backends/cpu/kernels/plane.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/parallel.hpp"

namespace stagewise::cpu {
namespace {

/// Rows of one float for each channel: zeros for the padding, the bias, and then each tap.
Tensor pack(const Tensor& weights, const ChannelAffine& affine) {
  const AxisSplit shape(weights.shape(), 0);
  Tensor packed(ElementType::Float32, {2 + shape.inner, shape.extent});
  const auto source = weights.values<float>();
  const auto target = packed.values<float>();
  for (std::int64_t channel = 0; channel < shape.extent; ++channel) {
    target[shape.extent + channel] = static_cast<float>(affine.shift[channel]);
    for (std::int64_t tap = 0; tap < shape.inner; ++tap) {
      target[(2 + tap) * shape.extent + channel] =
          static_cast<float>(source[channel * shape.inner + tap] * affine.scale[channel]);
    }
  }
  return packed;
}

StripRoutine choose_routine(const WindowAxis& x) {
  const DepthwiseRoutines routines = depthwise_routines();
  for (const StripRoutine& routine : routines) {
    if (x.dilation == 1 && routine.taps == x.kernel && routine.stride == x.stride) {
      return routine;
    }
  }
  return routines.back();
}

class DepthwiseStep {
 public:
  DepthwiseStep(const Plane& plane, Slot input, Slot packed, const EpilogueTarget& target)
      : plane_(plane),
        routine_(choose_routine(plane.x)),
        input_(input),
        packed_(packed),
        target_(target) {}

  void operator()(const Frame& frame) const {
    const std::int64_t work =
        plane_.output_row_floats() * (plane_.y.kernel * plane_.x.kernel / 4 + 1);
    parallel_for(frame.context, plane_.rows(), work, [&](auto first, auto last) {
      Lines lines;
      for (std::int64_t row = first; row < last; ++row) {
        convolve_row(frame, row, lines);
      }
    });
  }

 private:
  /// The lines of taps that lie inside the input for one output row.
  struct Lines {
    std::vector<const float*> weights;
    std::vector<const float*> rows;
    std::vector<std::int64_t> first_taps;
    std::vector<const float*> pixels;
  };

  void find_lines(const Frame& frame, std::int64_t row, Lines& lines) const {
    lines.weights.clear();
    lines.rows.clear();
    lines.first_taps.clear();
    for (std::int64_t down = 0; down < plane_.y.kernel; ++down) {
      const float* const source = plane_.input_row(frame.floats(input_), row, down);
      for (std::int64_t tap = 0; source != nullptr && tap < plane_.x.kernel; tap += routine_.taps) {
        lines.weights.push_back(frame.floats(packed_) +
                                (2 + down * plane_.x.kernel + tap) * plane_.channels);
        lines.rows.push_back(source);
        lines.first_taps.push_back(tap);
      }
    }
    lines.pixels.resize(lines.rows.size() * routine_.span());
  }

  void convolve_row(const Frame& frame, std::int64_t row, Lines& lines) const {
    find_lines(frame, row, lines);
    const WindowAxis x = plane_.x;
    const std::int64_t channels = plane_.channels;
    const std::int64_t span = routine_.span();
    // Single taps see the input at the stride, and whole lines see every pixel.
    const std::int64_t spacing = x.stride / routine_.stride;
    const float* const zeros = frame.floats(packed_);
    float* const output = frame.floats(target_.output) + row * plane_.output_row_floats();

    for (std::int64_t first = 0; first < x.output; first += strip_width) {
      const float** pixel = lines.pixels.data();
      for (std::size_t line = 0; line < lines.rows.size(); ++line) {
        const float* const pixels = lines.rows[line];
        std::int64_t source = x.source(first, lines.first_taps[line]);
        for (std::int64_t place = 0; place < span; ++place, source += spacing) {
          *pixel++ = x.is_inside(source) ? pixels + source * channels : zeros;
        }
      }
      routine_.run({lines.weights, lines.pixels.data(), channels, zeros + channels,
                    target_.activation.bounds, output + first * channels,
                    std::min(strip_width, x.output - first)});
    }
    if (target_.activation.kind != Activation::Kind::Clamp) {
      pointwise_.activate(target_.activation, output, output, plane_.output_row_floats());
    }
  }

  Plane plane_;
  StripRoutine routine_;
  PointwiseRoutines pointwise_ = pointwise_routines();
  Slot input_;
  Slot packed_;
  EpilogueTarget target_;
};

void schedule_depthwise(Scheduler& scheduler, const Epilogue& epilogue, const Tensor& packed) {
  const Call call = scheduler.call(epilogue.operations.front());
  const Plane plane(call.shape(0), conv_window(call));
  const Slot input = scheduler.read(call.operation().inputs[0], Layout::ChannelsLast);
  schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](EpilogueTarget target) {
    return DepthwiseStep(plane, input, scheduler.constant(packed), target);
  });
}

}  // namespace

std::optional<Match> match_depthwise(const GraphView& view, OperationIndex head) {
  if (!is_constant_conv(view, head)) {
    return std::nullopt;
  }
  const Call call = view.call(head);
  const Shape& shape = call.shape(1);
  if (shape.size() > 4 || shape[1] != 1 || shape[0] != call.attributes().integer("group", 1)) {
    return std::nullopt;
  }
  const Epilogue epilogue = match_conv_epilogue(view, head, false);
  const OperandIndex weights = call.operation().inputs[1];
  const auto build = [=, &graph = view.graph()]() -> Kernel {
    return [epilogue, packed = pack(*graph.constant(weights), epilogue.affine)](
               Scheduler& scheduler) { schedule_depthwise(scheduler, epilogue, packed); };
  };
  return Match{epilogue.operations, build, weights};
}

}  // namespace stagewise::cpu
