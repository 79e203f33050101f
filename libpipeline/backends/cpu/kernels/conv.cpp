// Dense, pointwise and grouped convolution over any number of spatial axes, channels-last. Each
// group is a product whose rows are the output pixels, and whose left factor is read in place.

#include "libpipeline/backends/fusion/conv.hpp"

#include "graph/ops/conv.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/pad.hpp"
#include "libpipeline/backends/cpu/kernels/winograd.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// The filters of all groups, each group's as a matrix with rows in the order (tap, channel).
struct Filters {
  Filters(const Shape& weights, std::int64_t group_count, Precision precision = Precision::Float32)
      : groups(group_count),
        channels(weights[1]),
        panels{element_count(Sizes(weights).subspan(1)), weights[0] / groups,
               tile_routines_for(precision, channels)} {}

  std::int64_t floats_per_group() const { return panels.floats() + panels.padded_columns(); }
  std::int64_t floats() const { return groups * floats_per_group(); }

  std::int64_t best_winograd_side(const Window& window, std::int64_t images) const {
    return Winograd::best_side(window, images, channels, panels.columns,
                               panels.routines.left_per_word);
  }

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
  const Shape padded = padded_shape(shape, window);
  const Strides strides = strides_of(Layout::ChannelsLast, padded);
  if (padded == shape) {
    return {scheduler.read(input, Layout::ChannelsLast), strides};
  }

  const Slot slot = scheduler.scratch(element_count(padded));
  std::vector<Padding> pads(2);
  for (const WindowAxis& axis : window) {
    pads.push_back({axis.pad_before, axis.pad_after});
  }
  schedule_padded_copy(scheduler, input, pads, Tensor(ElementType::Float32, {}), slot,
                       Layout::ChannelsLast);
  return {slot, strides};
}

/// A direct convolution of fixed shapes.
struct Direct {
  /// For output that starts `offset` floats into the image.
  Product::Operands operands(const Frame& frame, std::int64_t group, const float* left,
                             std::int64_t offset, float* output) const {
    const float* const panels = frame.floats(packed) + group * filters.floats_per_group();
    const std::int64_t column = group * filters.panels.columns;
    return {left + group * filters.channels / filters.panels.routines.left_per_word, panels,
            panels + filters.panels.floats(),
            target.residual ? frame.floats(target.residual) + offset + column : nullptr,
            output + column};
  }

  void run(const Frame& frame) const {
    const auto of_group = [&](std::int64_t group) {
      return operands(frame, group, frame.floats(input), 0, frame.floats(target.output));
    };
    product.run_batch(filters.groups, of_group, frame.context);
  }

  Filters filters;
  Product product;
  Slot input;
  Slot packed;
  EpilogueTarget target;
};

/// A window of one row can take that from the step before, and any other needs the whole input.
RowStep rows_of(const std::shared_ptr<const Direct>& direct, std::int64_t images,
                const Window& window, std::int64_t input_floats) {
  const WindowAxis& y = window[0];
  const std::int64_t pixels = window[1].output;
  const bool reads_rows = y.kernel == 1 && y.pad_before == 0 && y.pad_after == 0;
  const auto make_row = [=](const Frame& frame, const Rows& input, std::int64_t row,
                            float* output) {
    const std::int64_t first = reads_rows ? 0 : row * pixels;
    const float* const left =
        reads_rows ? RowStep::under(y, input, row, 0) : frame.floats(direct->input);
    const std::int64_t offset = row * pixels * direct->product.output_stride;
    direct->product.run_rows(direct->operands(frame, 0, left, offset, output),
                             {first, first + pixels});
  };
  return {.input = reads_rows ? direct->input : Slot(),
          .output = direct->target.output,
          .images = images,
          .y = y,
          .input_floats = input_floats,
          .output_floats = pixels * direct->product.output_stride,
          .work = direct->product.work(pixels),
          .weight_bytes = direct->filters.floats() * std::int64_t{sizeof(float)},
          .make_row = make_row,
          .whole = [direct](const Frame& frame) { direct->run(frame); }};
}

void schedule_direct(Scheduler& scheduler, const Epilogue& epilogue, const Filters& filters,
                     Slot packed) {
  const OperationIndex head = epilogue.operations.front();
  const OperandIndex image = scheduler.operation(head).inputs[0];
  const Window window = conv_window(scheduler.call(head));
  const Shape shape = padded_shape(scheduler.shape(image), window);
  const View input = padded_input(scheduler, image, window);
  const TileRoutines& routines = filters.panels.routines;
  const Slot left =
      left_for(scheduler, routines, input.slot, {shape[0], shape[2], input.strides[2]});
  if (routines.weights_per_word > 1) {
    scheduler.note("conv_bf16");
  }

  schedule_with_epilogue(scheduler, epilogue, Layout::ChannelsLast, [&](EpilogueTarget target) {
    Product product =
        window_product(filters.panels, filters.groups, shape[0], window, input.strides);
    product.activation = target.activation;
    const auto direct =
        std::make_shared<const Direct>(Direct{filters, std::move(product), left, packed, target});
    // A shorter row would not fill its tiles.
    if (window.size() == 2 && filters.groups == 1 && window[1].output >= 2 * tile_rows) {
      scheduler.add_rows(
          rows_of(direct, shape[0], window, input.strides[2] / routines.left_per_word));
    } else {
      scheduler.add([direct](const Frame& frame) { direct->run(frame); });
    }
  });
}

bool has_fixed_sides(const Call& conv) {
  const std::optional<Shape>& input = conv.fact(0).shape;
  return input && (*input)[2] != free_size && (*input)[3] != free_size;
}

/// The side of Winograd's tiles for the declared input, or for a middling one; 0 if it is not used.
std::int64_t likely_winograd_side(const Call& conv, const Tuning& tuning) {
  if (tuning.low_memory || !Winograd::can_take(conv)) {
    return 0;
  }
  const Shape input = has_fixed_sides(conv) ? conv.shape(0) : Shape{1, free_size, 64, 64};
  return Filters(conv.shape(1), 1, tuning.precision)
      .best_winograd_side(sliding_window(conv.attributes(), input, Shape{3, 3}),
                          std::max<std::int64_t>(input[0], 1));
}

/// A convolution with constant weights, which takes the faster algorithm for each shape.
class ConstantConv {
 public:
  ConstantConv(const Call& call, Epilogue epilogue, Packing& packing)
      : epilogue_(std::move(epilogue)),
        filters_(call.shape(1), call.attributes().integer("group", 1), packing.tuning().precision),
        packed_(pack(filters_, call, packing.allocate(filters_.floats()))) {
    const std::int64_t side = likely_winograd_side(call, packing.tuning());
    if (side == 0) {
      return;
    }
    const Filters wide(call.shape(1), 1);
    winograd_ = std::make_shared<Winograd>(
        wide.panels,
        wide.floats() == filters_.floats()
            ? packed_
            : pack(wide, call, allocate_tensor(ElementType::Float32, {wide.floats()})),
        filters_.panels.routines);
    // Otherwise the weights are transformed in the first request.
    if (has_fixed_sides(call)) {
      winograd_->prepare(side);
    }
  }

  void operator()(Scheduler& scheduler) const {
    const Call call = scheduler.call(epilogue_.operations.front());
    const Window window = conv_window(call);
    const std::int64_t images = call.shape(0)[0];
    const std::int64_t side = winograd_ ? filters_.best_winograd_side(window, images) : 0;
    if (side == 0) {
      schedule_direct(scheduler, epilogue_, filters_, scheduler.constant(packed_));
      return;
    }
    scheduler.note(fmt::format("winograd_{0}x{0}{1}", side,
                               winograd_->routines_for(side).left_per_word > 1 ? "_bf16" : ""));
    const Slot input = scheduler.read(call.operation().inputs[0], Layout::ChannelsLast);
    schedule_with_epilogue(scheduler, epilogue_, Layout::ChannelsLast, [&](EpilogueTarget target) {
      scheduler.add(winograd_->step(side, window, images, input, target));
    });
  }

 private:
  Tensor pack(const Filters& filters, const Call& call, Tensor room) const {
    filters.pack(call.value(1).values<float>().data(), epilogue_.affine,
                 room.values<float>().data());
    return room;
  }

  Epilogue epilogue_;
  Filters filters_;
  Tensor packed_;
  /// Null where the direct algorithm is the faster.
  std::shared_ptr<const Winograd> winograd_;
};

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
  schedule_direct(scheduler, none, filters, packed);
}

}  // namespace

std::int64_t transformed_bytes(const Call& call, const Tuning& tuning) {
  const bool is_packed = call.operation().is("Conv") && call.type(1) == ElementType::Float32 &&
                         call.knows(1) && call.knows(2);
  const std::int64_t side = is_packed ? likely_winograd_side(call, tuning) : 0;
  return side == 0 ? 0 : std::ssize(call.value(1).bytes()) / 9 * (side + 2) * (side + 2);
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
  const auto build = [epilogue, call = view.call(head)](Packing& packing) -> Kernel {
    return ConstantConv(call, epilogue, packing);
  };
  return Match{epilogue.operations, build, conv.inputs[1]};
}

}  // namespace stagewise::cpu
