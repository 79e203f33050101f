// Dense, pointwise and grouped convolution over any number of spatial axes, channels-last. Each
// group is a product whose rows are the output pixels, and whose left factor is read in place.

#include "libpipeline/backends/fusion/conv.hpp"

#include "graph/ops/conv.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/conv_by_taps.hpp"
#include "libpipeline/backends/cpu/kernels/pad.hpp"
#include "libpipeline/backends/cpu/kernels/winograd.hpp"
#include "libpipeline/backends/cpu/steps/conv_costs.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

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
    Product::Operands own = filters.operands(
        frame.floats(packed), group, left,
        target.residual ? frame.floats(target.residual) + offset : nullptr, output);
    own.pairing = pairings[group];
    return own;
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
  Pairings pairings;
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
                     Slot packed, const Pairings& pairings = {}) {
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
    const auto direct = std::make_shared<const Direct>(
        Direct{filters, std::move(product), left, packed, pairings, target});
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
  return input && std::count(input->begin() + 2, input->end(), free_size) == 0;
}

/// The algorithm that weights are prepared for. With neither of these, it is the direct one.
struct Algorithm {
  std::optional<WinogradPlan> winograd;
  bool is_by_taps = false;
  bool may_pair = true;
};

/// Whether it is like the early layers of a speech synthesiser: wide, and along time at a stride of
/// 1. The layers after those magnify their rounding a hundredfold, so they take the algorithm that
/// rounds the least.
bool is_sensitive(const Window& window, const Shape& weights) {
  return window.size() == 1 && window[0].stride == 1 && std::max(weights[0], weights[1]) > 128 &&
         weights[1] > 64;
}

/// For the declared input, or for a middling one.
Algorithm likely_algorithm(const Call& conv, const Tuning& tuning) {
  const Shape& weights = conv.shape(1);
  const std::int64_t groups = conv.attributes().integer("group", 1);
  if (weights.size() < 3 || element_count(weights) == 0 || groups < 1 || weights[0] % groups != 0 ||
      is_depthwise(weights, conv.attributes())) {
    return {};
  }
  const Shape input = conv.fact(0).shape.value_or(Shape(weights.size(), free_size));
  Window window = sliding_window(conv.attributes(), input, Sizes(weights).subspan(2));
  if (is_sensitive(window, weights)) {
    return {.may_pair = false};
  }
  for (WindowAxis& axis : window) {
    if (axis.input == free_size) {
      axis.output = window.size() == 1 ? 256 : 64;
      // A shorter input would put taps in the padding, and so favour going tap by tap.
      axis.input =
          std::max(axis.output, axis.source(axis.output - 1, axis.kernel - 1) + 1 - axis.pad_after);
    }
  }
  const std::int64_t images = std::max<std::int64_t>(input[0], 1);
  const Filters filters(weights, groups, tuning.precision);
  const auto plan = tuning.low_memory ? std::nullopt : best_winograd_plan(window, images, filters);
  return is_faster_by_taps(window, images, filters, plan) ? Algorithm{.is_by_taps = true}
                                                          : Algorithm{plan};
}

/// A convolution with constant weights, which takes the faster algorithm for each shape.
class ConstantConv {
 public:
  ConstantConv(const Call& call, Epilogue epilogue, const Algorithm& algorithm, Packing& packing)
      : epilogue_(std::move(epilogue)),
        filters_(call.shape(1), call.attributes().integer("group", 1), packing.tuning().precision),
        packed_(pack(filters_, call, packing.allocate(filters_.floats()))) {
    if (!algorithm.winograd) {
      pairings_ = algorithm.may_pair ? Pairings(filters_.panels, packed_.values<float>().data(),
                                                filters_.groups, filters_.floats_per_group())
                                     : Pairings();
      return;
    }
    const Filters wide(call.shape(1), filters_.groups);
    winograd_ = std::make_shared<WinogradWeights>(
        wide, wide.floats() == filters_.floats()
                  ? packed_
                  : pack(wide, call, allocate_tensor(ElementType::Float32, {wide.floats()})));
    // Otherwise the weights are transformed in the first request.
    if (has_fixed_sides(call)) {
      winograd_->prepare(*algorithm.winograd);
    }
  }

  void operator()(Scheduler& scheduler) const {
    const Call call = scheduler.call(epilogue_.operations.front());
    const std::optional<WinogradPlan> plan =
        winograd_ ? best_winograd_plan(conv_window(call), call.shape(0)[0], filters_)
                  : std::nullopt;
    if (!plan) {
      schedule_direct(scheduler, epilogue_, filters_, scheduler.constant(packed_), pairings_);
      return;
    }
    scheduler.note(plan->name());
    const Slot input = scheduler.read(call.operation().inputs[0], Layout::ChannelsLast);
    schedule_with_epilogue(scheduler, epilogue_, Layout::ChannelsLast, [&](EpilogueTarget target) {
      scheduler.add(winograd_step(*plan, winograd_, input, target));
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
  Pairings pairings_;
  /// Null where the direct algorithm is the faster.
  std::shared_ptr<const WinogradWeights> winograd_;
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
  const auto plan = is_packed ? likely_algorithm(call, tuning).winograd : std::nullopt;
  return plan ? plan->floats() * std::int64_t{sizeof(float)} : 0;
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
    const Algorithm algorithm = likely_algorithm(call, packing.tuning());
    return algorithm.is_by_taps ? conv_by_taps(call, epilogue, packing)
                                : ConstantConv(call, epilogue, algorithm, packing);
  };
  return Match{epilogue.operations, build, conv.inputs[1]};
}

}  // namespace stagewise::cpu
