// Activations, and broadcast arithmetic or a batch norm with the activation that follows it.

#include "libpipeline/backends/cpu/kernels/pointwise.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/steps/channels.hpp"

namespace stagewise::cpu {
namespace {

/// Long rows are done in pieces, which are still in the level 1 cache for the activation.
constexpr std::int64_t piece_floats = 2048;

/// The inputs must have strides of 0 or 1 along the fastest axis of `layout`.
Step binary_step(BinaryKind kind, const Shape& shape, Layout layout, const View& left,
                 const View& right, Slot output, const Activation& activation) {
  const Axes order = memory_order(layout, shape.size());
  const StridedWalk<3> walk(permute(shape, order),
                            {permute(left.strides, order), permute(right.strides, order),
                             row_major_strides(permute(shape, order))});
  return [=, slots = std::array{left.slot, right.slot, output},
          routines = pointwise_routines()](const Frame& frame) {
    const auto row = walk.row();
    const auto do_pieces = [&](const auto& offsets, std::int64_t first, std::int64_t last) {
      for (std::int64_t at = first; at < last; at += piece_floats) {
        const auto address = [&](std::size_t array) {
          return frame.floats(slots[array]) + offsets[array] + at * row.strides[array];
        };
        const std::int64_t count = std::min(piece_floats, last - at);
        routines.combine(kind, {address(0), row.strides[0] == 0}, {address(1), row.strides[1] == 0},
                         address(2), count);
        if (activation != Activation()) {
          routines.activate(activation, address(2), address(2), count);
        }
      }
    };
    if (walk.rows() == 1) {
      parallel_for(frame.context, row.size, 1, [&](auto first, auto last) {
        do_pieces(StridedWalk<3>::Offsets(), first, last);
      });
    } else {
      parallel_for(frame.context, walk.rows(), row.size, [&](auto first, auto last) {
        walk.for_rows(first, last, [&](const auto& offsets) { do_pieces(offsets, 0, row.size); });
      });
    }
  };
}

void schedule_binary(Scheduler& scheduler, BinaryKind kind, std::array<OperandIndex, 2> inputs,
                     OperandIndex output, const Activation& activation) {
  if (kind == BinaryKind::Mul && schedule_channel_gate(scheduler, inputs, output, activation)) {
    return;
  }
  const Shape& shape = scheduler.shape(output);
  const Layout layout = broadcast_layout(scheduler, inputs, shape);
  const auto view = [&](OperandIndex input) {
    const Shape& own = scheduler.shape(input);
    return View{scheduler.read(input, layout),
                broadcast_strides(own, strides_of(layout, own), shape.size())};
  };
  const View left = view(inputs[0]);
  const View right = view(inputs[1]);
  scheduler.add(
      binary_step(kind, shape, layout, left, right, scheduler.write(output, layout), activation));
}

void schedule_batch_norm(Scheduler& scheduler, OperationIndex head, OperandIndex output,
                         const Activation& activation) {
  const OperandIndex input = scheduler.operation(head).inputs[0];
  const Shape& shape = scheduler.shape(output);
  const Layout layout = scheduler.layout(input);
  const auto along_channels = [&](const Reals& numbers) {
    const Tensor values =
        converted(Tensor::of({std::ssize(numbers)}, numbers), ElementType::Float32);
    View view{scheduler.constant(values), Strides(shape.size())};
    if (shape.size() > 1) {  // A vector is one channel.
      view.strides[1] = 1;
    }
    return view;
  };
  const ChannelAffine affine = batch_norm_affine(scheduler.call(head));
  if (is_image(scheduler, input)) {
    schedule_channel_scaling(scheduler, input, along_channels(affine.scale),
                             along_channels(affine.shift), output, activation);
    return;
  }
  const View result{scheduler.write(output, layout), strides_of(layout, shape)};
  scheduler.add(binary_step(BinaryKind::Mul, shape, layout, scheduler.view(input),
                            along_channels(affine.scale), result.slot, {}));
  scheduler.add(binary_step(BinaryKind::Add, shape, layout, result, along_channels(affine.shift),
                            result.slot, activation));
}

void schedule_activation(Scheduler& scheduler, OperandIndex input, OperandIndex output,
                         const Activation& activation) {
  const Layout layout = scheduler.layout(input);
  const Slot from = scheduler.read(input, layout);
  const Slot to = scheduler.write(output, layout);
  const std::int64_t count = element_count(scheduler.shape(output));
  scheduler.add([=, routines = pointwise_routines()](const Frame& frame) {
    parallel_for(frame.context, count, 2, [&](auto first, auto last) {
      routines.activate(activation, frame.floats(from) + first, frame.floats(to) + first,
                        last - first);
    });
  });
}

}  // namespace

std::optional<BinaryKind> binary_kind(const Operation& operation) {
  constexpr auto kinds = std::to_array<std::pair<std::string_view, BinaryKind>>({
      {"Add", BinaryKind::Add},
      {"Sum", BinaryKind::Add},
      {"Sub", BinaryKind::Sub},
      {"Mul", BinaryKind::Mul},
      {"Div", BinaryKind::Div},
      {"Max", BinaryKind::Max},
      {"Min", BinaryKind::Min},
      {"PRelu", BinaryKind::PRelu},
  });
  for (const auto& [type, kind] : kinds) {
    if (operation.is(type) && operation.inputs.size() == 2) {
      return kind;
    }
  }
  return std::nullopt;
}

Layout broadcast_layout(const Scheduler& scheduler, std::array<OperandIndex, 2> inputs,
                        const Shape& shape) {
  Layout layout = Layout::RowMajor;
  for (const OperandIndex input : inputs) {
    const Shape& own = scheduler.shape(input);
    if (own == shape) {
      layout = std::max(layout, scheduler.layout(input));
    } else if (own.size() != shape.size() && std::ssize(own) - std::ranges::count(own, 1) > 1) {
      return Layout::RowMajor;
    }
  }
  return layout;
}

void schedule_with_epilogue(Scheduler& scheduler, const Epilogue& epilogue, Layout layout,
                            const std::function<void(const EpilogueTarget&)>& add_steps) {
  const OperandIndex residual = epilogue.residual;
  if (residual && scheduler.shape(residual) != scheduler.shape(epilogue.scaled)) {
    add_steps({.output = scheduler.write(epilogue.scaled, layout)});
    schedule_binary(scheduler, BinaryKind::Add, {epilogue.scaled, residual}, epilogue.output,
                    epilogue.activation);
    return;
  }
  const Slot addend = residual ? scheduler.read(residual, layout) : Slot();
  add_steps({scheduler.write(epilogue.output, layout), addend, epilogue.activation});
}

std::optional<Match> match_pointwise(const GraphView& view, OperationIndex head) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  const Operation& operation = view.operation(head);
  const auto output_of = [&](const std::vector<OperationIndex>& operations) {
    return view.operation(operations.back()).outputs[0];
  };
  const bool first_is_constant = view.graph().constant(operation.inputs[0]) != nullptr;
  const OperandIndex input = operation.input(first_is_constant && binary_kind(operation) ? 1 : 0);
  if (const auto match = match_activation(view, head, input)) {
    return ready_match(match->operations, [input, output = output_of(match->operations),
                                           activation = match->activation](Scheduler& scheduler) {
      schedule_activation(scheduler, input, output, activation);
    });
  }

  const std::optional<BinaryKind> kind = binary_kind(operation);
  if (!kind && !is_constant_batch_norm(view.call(head))) {
    return std::nullopt;
  }
  ActivationMatch fused =
      match_sole_activation(view, operation.outputs[0]).value_or(ActivationMatch());
  fused.operations.insert(fused.operations.begin(), head);
  return ready_match(fused.operations, [=, output = output_of(fused.operations),
                                        activation = fused.activation](Scheduler& scheduler) {
    const std::vector<OperandIndex>& inputs = scheduler.operation(head).inputs;
    if (kind) {
      schedule_binary(scheduler, *kind, {inputs[0], inputs[1]}, output, activation);
    } else {
      schedule_batch_norm(scheduler, head, output, activation);
    }
  });
}

}  // namespace stagewise::cpu
