// Dense, pointwise and grouped convolution over any number of spatial axes, channels-last. Each
// group is a product whose rows are the output pixels, and whose left factor is read in place.

#include "libpipeline/backends/cpu/kernels/conv.hpp"

#include "graph/ops/conv.hpp"
#include "graph/ops/registry.hpp"
#include "graph/strided.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"
#include "libpipeline/backends/cpu/parallel.hpp"
#include "libpipeline/backends/cpu/product.hpp"

namespace stagewise::cpu {
namespace {

/// The filters of all groups, each group's as a matrix with rows in the order (tap, channel).
struct Filters {
  Filters(const Shape& weights, std::int64_t group_count)
      : groups(group_count),
        channels(weights[1]),
        panels{element_count(Sizes(weights).subspan(1)), weights[0] / groups} {}

  std::int64_t floats_per_group() const { return panels.floats() + panels.padded_columns(); }
  std::int64_t floats() const { return groups * floats_per_group(); }

  /// Each group's panels are followed by its bias.
  void pack(const float* weights, const ChannelAffine& affine, float* target) const {
    const std::int64_t taps = panels.depth / channels;
    const StridedCopy taps_first(Shape{panels.columns, taps, channels}, {panels.depth, channels, 1},
                                 {panels.depth, 1, taps}, sizeof(float));
    std::vector<float> reordered(taps > 1 ? panels.columns * panels.depth : 0);
    for (std::int64_t group = 0; group < groups; ++group, target += floats_per_group()) {
      const std::int64_t first = group * panels.columns;
      const float* source = weights + first * panels.depth;
      if (taps > 1) {
        taps_first(reinterpret_cast<std::byte*>(reordered.data()),
                   reinterpret_cast<const std::byte*>(source));
        source = reordered.data();
      }
      panels.pack(source, 1, panels.depth, &affine.scale[first], target);
      panels.pack_bias(&affine.shift[first], target + panels.floats());
    }
  }

  std::int64_t groups;
  /// Input channels in a group.
  std::int64_t channels;
  Panels panels;
};

/// The input in channels-last order, inside a border of zeros where the window needs one.
View padded_input(Scheduler& scheduler, OperandIndex input, const Window& window) {
  const Shape& shape = scheduler.shape(input);
  Shape padded = shape;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    padded[axis + 2] += window[axis].pad_before + window[axis].pad_after;
  }
  const Strides strides = strides_of(Layout::ChannelsLast, padded);
  if (padded == shape) {
    return {scheduler.read(input, Layout::ChannelsLast), strides};
  }

  const Slot slot = scheduler.scratch(element_count(padded));
  View zeros{scheduler.constant(Tensor(ElementType::Float32, {shape[1]})), Strides(shape.size())};
  zeros.strides[1] = 1;
  std::int64_t corner = 0;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    const WindowAxis& along = window[axis - 2];
    const auto clear = [&](std::int64_t start, std::int64_t count) {
      Shape slab = padded;
      slab[axis] = count;
      scheduler.add(
          copy_step(slab, ElementType::Float32, {slot, strides, start * strides[axis]}, zeros));
    };
    clear(0, along.pad_before);
    clear(along.pad_before + along.input, along.pad_after);
    corner += along.pad_before * strides[axis];
  }
  scheduler.add(
      copy_step(shape, ElementType::Float32, {slot, strides, corner}, scheduler.elements(input)));
  return {slot, strides};
}

Product window_product(const Filters& filters, std::int64_t images, const Window& window,
                       const Strides& input) {
  Shape pixels{images};
  Strides pixel_strides{input[0]};
  Shape taps;
  Strides tap_strides;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    pixels.push_back(window[axis].output);
    pixel_strides.push_back(window[axis].stride * input[axis + 2]);
    taps.push_back(window[axis].kernel);
    tap_strides.push_back(window[axis].dilation * input[axis + 2]);
  }
  // Taps that touch in memory are one segment, which matters most where there are few channels.
  if (tap_strides.back() == filters.channels) {
    taps.back() = 1;
  }
  return {.panels = filters.panels,
          .row_starts = offsets_of(pixels, pixel_strides),
          .segments = offsets_of(taps, tap_strides),
          .output_stride = filters.groups * filters.panels.columns};
}

void schedule_conv(Scheduler& scheduler, const Epilogue& epilogue, const Filters& filters,
                   Slot packed) {
  const OperationIndex head = epilogue.operations.front();
  const OperandIndex image = scheduler.operation(head).inputs[0];
  const Window window = conv_window(scheduler.call(head));
  const View input = padded_input(scheduler, image, window);

  schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](EpilogueTarget target) {
    Product product = window_product(filters, scheduler.shape(image)[0], window, input.strides);
    product.activation = target.activation;
    return [=, product = std::move(product), source = input.slot](const Frame& frame) {
      const auto operands = [&](std::int64_t group) {
        const float* const panels = frame.floats(packed) + group * filters.floats_per_group();
        const std::int64_t column = group * filters.panels.columns;
        return Product::Operands{frame.floats(source) + group * filters.channels, panels,
                                 panels + filters.panels.floats(),
                                 target.residual ? frame.floats(target.residual) + column : nullptr,
                                 frame.floats(target.output) + column};
      };
      product.run_batch(filters.groups, operands, frame.context);
    };
  });
}

/// Weights that arrive with each request are packed in each run.
void schedule_unpacked_conv(Scheduler& scheduler, OperationIndex head) {
  const Operation& conv = scheduler.operation(head);
  const Shape& shape = scheduler.shape(conv.inputs[1]);
  if (element_count(shape) == 0) {
    schedule_plain(scheduler, head);
    return;
  }
  const Filters filters(shape, conv.attributes.integer("group", 1));
  const Slot weights = scheduler.read(conv.inputs[1], Layout::RowMajor);
  const Slot bias = conv.input(2) ? scheduler.read(conv.input(2), Layout::RowMajor) : Slot();
  const Slot packed = scheduler.scratch(filters.floats());
  scheduler.add([=, count = shape[0]](const Frame& frame) {
    const float* const shifts = frame.floats(bias);
    filters.pack(frame.floats(weights),
                 {Reals(count, 1), bias ? Reals(shifts, shifts + count) : Reals(count)},
                 frame.floats(packed));
  });
  const Epilogue none{.operations = {head}, .scaled = conv.outputs[0], .output = conv.outputs[0]};
  schedule_conv(scheduler, none, filters, packed);
}

}  // namespace

bool is_constant_conv(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("Conv") || !view.is_float(head) || !call.knows(1) || !call.knows(2)) {
    return false;
  }
  // Where the input's rank is not known, nothing has checked the weights yet.
  const Fact any_input{ElementType::Float32, Shape(call.rank(1), free_size)};
  const Fact* const bias = call.has(2) ? &call.fact(2) : nullptr;
  find_operator(call.operation())
      ->shapes(Call(call.operation(), {&any_input, &call.fact(1), bias}));
  return call.value(1).size() > 0;
}

Epilogue match_conv_epilogue(const GraphView& view, OperationIndex head, bool takes_residual) {
  const Call call = view.call(head);
  const std::int64_t count = call.shape(1)[0];
  return match_epilogue(view, head, {count, call.rank(1) - 1},
                        {Reals(count, 1), call.has(2) ? reals_of(call.value(2)) : Reals(count)},
                        takes_residual);
}

std::optional<Match> match_conv(const GraphView& view, OperationIndex head) {
  const Operation& conv = view.operation(head);
  if (!conv.is("Conv") || !view.is_float(head)) {
    return std::nullopt;
  }
  if (!is_constant_conv(view, head)) {
    return ready_match({head},
                       [head](Scheduler& scheduler) { schedule_unpacked_conv(scheduler, head); });
  }
  const Epilogue epilogue = match_conv_epilogue(view, head, true);
  const auto build = [epilogue, &conv, &graph = view.graph()]() -> Kernel {
    const Tensor& weights = *graph.constant(conv.inputs[1]);
    const Filters filters(weights.shape(), conv.attributes.integer("group", 1));
    Tensor packed = allocate_tensor(ElementType::Float32, {filters.floats()});
    filters.pack(weights.values<float>().data(), epilogue.affine, packed.values<float>().data());
    return [=](Scheduler& scheduler) {
      schedule_conv(scheduler, epilogue, filters, scheduler.constant(packed));
    };
  };
  return Match{epilogue.operations, build, conv.inputs[1]};
}

}  // namespace stagewise::cpu
