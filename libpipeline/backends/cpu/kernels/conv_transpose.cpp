// Transposed convolution with constant weights, channels-last. One product gives each input pixel's
// share for every tap, and the shares of each tap are then added to the output under a stride.

#include "graph/ops/conv_transpose.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"

namespace stagewise::cpu {
namespace {

/// Each group's weights as a matrix whose columns are in the order (tap, filter).
struct Spreader {
  Spreader(const Tensor& weights, std::int64_t group_count)
      : groups(group_count),
        filters(weights.shape()[1]),
        panels{weights.shape()[0] / groups, AxisSplit(weights.shape(), 0).inner},
        packed(allocate_tensor(ElementType::Float32, {groups * panels.floats()})) {
    const std::int64_t taps = panels.columns / filters;
    Tensor reordered = allocate_tensor(ElementType::Float32, {weights.shape()[0], taps, filters});
    gather_strided(weights, 0, {panels.columns, 1, taps}, reordered);
    for (std::int64_t group = 0; group < groups; ++group) {
      panels.pack(&reordered.values<float>()[group * panels.depth * panels.columns], panels.columns,
                  1, nullptr, &packed.values<float>()[group * panels.floats()]);
    }
  }

  std::int64_t groups;
  /// In a group.
  std::int64_t filters;
  Panels panels;
  Tensor packed;
};

/// No two elements of `target` are the same, so rows can be shared out.
Step add_step(Sizes shape, const View& target, const View& source) {
  return [walk = StridedWalk<2>(shape, {target.strides, source.strides}), target, source,
          routines = pointwise_routines()](const Frame& frame) {
    const auto row = walk.row();
    const auto add_row = [&](const auto& offsets) {
      float* const sums = frame.floats(target.slot) + target.offset + offsets[0];
      const float* const shares = frame.floats(source.slot) + source.offset + offsets[1];
      if (row.strides[0] == 1 && row.strides[1] == 1) {
        routines.combine(BinaryKind::Add, {sums, false}, {shares, false}, sums, row.size);
        return;
      }
      for (std::int64_t at = 0; at < row.size; ++at) {
        sums[at * row.strides[0]] += shares[at * row.strides[1]];
      }
    };
    parallel_for(frame.context, walk.rows(), row.size,
                 [&](auto first, auto last) { walk.for_rows(first, last, add_row); });
  };
}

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
    for (std::size_t axis = 0; axis < window.size(); ++axis) {
      // The input positions whose share under this tap lands inside the output.
      const WindowAxis& along = window[axis];
      const auto first_reaching = [&](std::int64_t edge) {
        const std::int64_t gap = std::max<std::int64_t>(edge - along.source(0, tap[axis]), 0);
        return std::min(ceil_divide(gap, along.stride), along.output);
      };
      const std::int64_t first = first_reaching(0);
      shape[axis + 1] = first_reaching(along.input) - first;
      source.offset += first * from[axis + 1];
      target.offset += along.source(first, tap[axis]) * to[axis + 1];
      target.strides[axis + 1] *= along.stride;
    }
    if (element_count(shape) > 0) {
      scheduler.add(add_step(shape, target, source));
    }
  });
}

void schedule_spread(Scheduler& scheduler, OperationIndex head, const Spreader& spreader) {
  const Operation& operation = scheduler.operation(head);
  const Shape& shape = scheduler.shape(operation.outputs[0]);
  const Shape& input_shape = scheduler.shape(operation.inputs[0]);
  const Slot output = scheduler.write(operation.outputs[0], Layout::ChannelsLast);
  View bias{operation.input(2) ? scheduler.read(operation.input(2), Layout::RowMajor)
                               : scheduler.constant(Tensor(ElementType::Float32, {shape[1]})),
            Strides(shape.size())};
  bias.strides[1] = 1;
  scheduler.add(copy_step(shape, ElementType::Float32,
                          {output, strides_of(Layout::ChannelsLast, shape)}, bias));
  const std::int64_t rows = element_count(input_shape) / input_shape[1];
  if (rows == 0) {
    return;
  }

  const Panels& panels = spreader.panels;
  const Slot input = scheduler.read(operation.inputs[0], Layout::ChannelsLast);
  const Slot packed = scheduler.constant(spreader.packed);
  const Slot no_bias = scheduler.constant(Tensor(ElementType::Float32, {panels.padded_columns()}));
  const Slot shares =
      scheduler.scratch(element_count(Shape{rows, spreader.groups, panels.columns}));
  const Product product{.panels = panels,
                        .row_starts = offsets_of(Shape{rows}, {input_shape[1]}),
                        .segments = {0},
                        .output_stride = spreader.groups * panels.columns};
  scheduler.add([=, groups = spreader.groups](const Frame& frame) {
    const auto operands = [&](std::int64_t group) {
      return Product::Operands{frame.floats(input) + group * panels.depth,
                               frame.floats(packed) + group * panels.floats(),
                               frame.floats(no_bias), nullptr,
                               frame.floats(shares) + group * panels.columns};
    };
    product.run_batch(groups, operands, frame.context);
  });
  add_taps(scheduler, spreader, shape[0], transposed_window(scheduler.call(head)), shares, output);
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
  const auto build = [=](Packing&) -> Kernel {
    return [head, spreader = Spreader(*weights, groups)](Scheduler& scheduler) {
      schedule_spread(scheduler, head, spreader);
    };
  };
  return Match{{head}, build, operation.inputs[1]};
}

}  // namespace stagewise::cpu
