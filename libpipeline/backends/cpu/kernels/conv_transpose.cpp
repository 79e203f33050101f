// Transposed convolution with constant weights, channels-last. One product gives each input pixel's
// share for every tap, and the shares of each tap are then added to the output under a stride.

#include "graph/ops/conv_transpose.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/steps/shares.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// Each group's weights as a matrix whose columns are in the order (tap, filter).
struct Spreader {
  Spreader(const Tensor& weights, std::int64_t group_count, Precision precision)
      : groups(group_count),
        filters(weights.shape()[1]),
        panels{weights.shape()[0] / groups, AxisSplit(weights.shape(), 0).inner,
               tile_routines_for(precision, weights.shape()[0] / groups)},
        dense(panels, pack(weights)) {}

  Tensor pack(const Tensor& weights) const {
    const std::int64_t taps = panels.columns / filters;
    Tensor reordered = allocate_tensor(ElementType::Float32, {weights.shape()[0], taps, filters});
    gather_strided(weights, 0, {panels.columns, 1, taps}, reordered);
    Tensor packed(ElementType::Float32, {groups, DenseWeights::floats_for(panels)});
    for (std::int64_t group = 0; group < groups; ++group) {
      panels.pack(&reordered.values<float>()[group * panels.depth * panels.columns], panels.columns,
                  1, nullptr, &packed.values<float>()[group * packed.shape()[1]]);
    }
    return packed;
  }

  std::int64_t groups;
  /// In a group.
  std::int64_t filters;
  Panels panels;
  DenseWeights dense;
};

/// `shares` is [image, pixel..., group, tap, filter], and `output` is channels-last.
void add_taps(Scheduler& scheduler, const Spreader& spreader, std::int64_t images,
              const Window& window, Slot shares, Slot output) {
  const Shape pixels = concatenated(Shape{images}, sizes_of(window, &WindowAxis::output));
  const Shape outputs = concatenated(Shape{images}, sizes_of(window, &WindowAxis::input));
  const Strides from =
      row_major_strides(concatenated(pixels, Shape{spreader.groups, spreader.panels.columns}));
  const Strides to =
      row_major_strides(concatenated(outputs, Shape{spreader.groups, spreader.filters}));
  std::int64_t number = 0;
  for_each_position(sizes_of(window, &WindowAxis::kernel), [&](Sizes tap) {
    Shape shape = concatenated(pixels, Shape{spreader.groups, spreader.filters});
    View source{shares, from, number++ * spreader.filters};
    View target{output, to};
    const TapReach reach(window, tap);
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      shape[axis + 1] = reach.counts[axis];
      source.offset += reach.first[axis] * from[axis + 1];
      target.offset += reach.source[axis] * to[axis + 1];
      target.strides[axis + 1] *= window[axis].stride;
    }
    if (element_count(shape) > 0) {
      scheduler.add(add_step(shape, target, source));
    }
  });
}

/// Whether every output pixel lies under exactly one tap of one input pixel.
bool tiles_output(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.dilation == 1 && axis.pad_before == 0 &&
           axis.input == axis.output * axis.kernel;
  });
}

/// For one group whose windows tile the output. The shares of a few pixels at a time go from the
/// cache to their places, along with the bias.
Step scatter_step(const Product& product, const Spreader& spreader, const Shape& shape,
                  const Window& window, std::array<Slot, 3> slots) {
  const Strides to = strides_of(Layout::ChannelsLast, shape);
  Shape pixels{shape[0]};
  Strides pixel_strides{to[0]};
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    pixels.push_back(window[axis].output);
    pixel_strides.push_back(window[axis].stride * to[axis + 2]);
  }
  const Integers taps =
      offsets_of(sizes_of(window, &WindowAxis::kernel), Strides(to.begin() + 2, to.end()));
  return [=, corners = offsets_of(pixels, pixel_strides), dense = spreader.dense,
          filters = spreader.filters](const Frame& frame) {
    constexpr std::int64_t band = 96;
    const auto scatter_rows = [&](std::int64_t first, std::int64_t last) {
      const Scratch shares(band * product.output_stride);
      for (; first < last; first += band) {
        const Range rows{first, std::min(first + band, last)};
        product.run_rows(dense.operands(0, frame.floats(slots[0]), nullptr, shares.data()), rows);
        const float* share = shares.data();
        for (std::int64_t row = rows.first; row < rows.last; ++row) {
          for (const std::int64_t tap : taps) {
            product.pointwise.combine(BinaryKind::Add, {share, false},
                                      {frame.floats(slots[1]), false},
                                      frame.floats(slots[2]) + corners[row] + tap, filters);
            share += filters;
          }
        }
      }
    };
    parallel_for(frame.context, std::ssize(corners), product.work(band) / band + 1, scatter_rows,
                 1);
  };
}

void schedule_spread(Scheduler& scheduler, OperationIndex head, const Spreader& spreader) {
  const Operation& operation = scheduler.operation(head);
  const Shape& shape = scheduler.shape(operation.outputs[0]);
  const Shape& input_shape = scheduler.shape(operation.inputs[0]);
  const Slot output = scheduler.write(operation.outputs[0], Layout::ChannelsLast);
  const Slot bias = operation.input(2)
                        ? scheduler.read(operation.input(2), Layout::RowMajor)
                        : scheduler.constant(Tensor(ElementType::Float32, {shape[1]}));
  const std::int64_t rows = element_count(input_shape) / input_shape[1];
  if (rows == 0) {
    schedule_bias_fill(scheduler, shape, bias, output);
    return;
  }

  const Panels& panels = spreader.panels;
  const Slot input = left_for(scheduler, panels.routines,
                              scheduler.read(operation.inputs[0], Layout::ChannelsLast),
                              {1, rows, input_shape[1]});
  if (panels.routines.weights_per_word > 1) {
    scheduler.note("conv_transpose_bf16");
  }
  const Product product = product_of_rows(panels, rows, spreader.groups);
  const Window window = transposed_window(scheduler.call(head));
  // With few rows, threads must share out the weights instead.
  if (spreader.groups == 1 && tiles_output(window) && rows >= 256) {
    scheduler.add(scatter_step(product, spreader, shape, window, {input, bias, output}));
    return;
  }
  schedule_bias_fill(scheduler, shape, bias, output);
  const Slot shares =
      scheduler.scratch(element_count(Shape{rows, spreader.groups, panels.columns}));
  scheduler.add([=, groups = spreader.groups, dense = spreader.dense](const Frame& frame) {
    const auto operands = [&](std::int64_t group) {
      return dense.operands(
          group, frame.floats(input) + group * panels.depth / panels.routines.left_per_word,
          nullptr, frame.floats(shares) + group * panels.columns);
    };
    product.run_batch(groups, operands, frame.context);
  });
  add_taps(scheduler, spreader, shape[0], window, shares, output);
}

}  // namespace

std::optional<Match> match_conv_transpose(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!operation.is("ConvTranspose") || !view.is_float(head)) {
    return std::nullopt;
  }
  const Tensor* const weights = view.graph().constant(operation.inputs[1]);
  const std::int64_t groups = operation.attributes.integer("group", 1);
  // Where the input's rank is not known, nothing has checked the weights yet.
  if (weights == nullptr || weights->size() == 0 || weights->shape().size() < 3 || groups < 1 ||
      weights->shape()[0] % groups != 0) {
    return std::nullopt;
  }
  const auto build = [=](Packing& packing) -> Kernel {
    return [head, spreader = Spreader(*weights, groups, packing.tuning().precision)](
               Scheduler& scheduler) { schedule_spread(scheduler, head, spreader); };
  };
  return Match{{head}, build, operation.inputs[1]};
}

}  // namespace stagewise::cpu
