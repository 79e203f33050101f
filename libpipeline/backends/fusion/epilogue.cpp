#include "libpipeline/backends/fusion/epilogue.hpp"

#include <algorithm>

namespace stagewise {
namespace {

std::optional<ChannelAffine> affine_of(const GraphView& view, OperationIndex index,
                                       OperandIndex input, ChannelAxis channels) {
  const Operation& operation = view.operation(index);
  const bool comes_first = operation.input(0) == input;
  if (operation.is("BatchNormalization")) {
    const Call call = view.call(index);
    const bool fits =
        comes_first && view.rank(input) == channels.from_end + 1 && is_constant_batch_norm(call);
    return fits ? std::optional(batch_norm_affine(call)) : std::nullopt;
  }

  const auto rank = std::max(view.rank(input), channels.from_end);
  std::optional<Reals> numbers = per_channel(view, other_input(operation, input), channels, rank);
  const bool scales = operation.is("Mul") || (operation.is("Div") && comes_first);
  const bool shifts = operation.is("Add") || (operation.is("Sub") && comes_first);
  if (!numbers || (!scales && !shifts)) {
    return std::nullopt;
  }
  for (double& number : *numbers) {
    number = operation.is("Div") ? 1 / number : operation.is("Sub") ? -number : number;
  }
  const Reals neutral(channels.count, scales ? 0 : 1);
  return scales ? ChannelAffine{*numbers, neutral} : ChannelAffine{neutral, *numbers};
}

/// A huge or infinite scale would overflow in the weights, where it need not in the result.
bool can_fold(const ChannelAffine& affine) {
  return std::ranges::all_of(affine.scale, [](double scale) { return std::abs(scale) < 1e12; });
}

}  // namespace

std::optional<Reals> per_channel(const GraphView& view, OperandIndex operand, ChannelAxis channels,
                                 std::int64_t rank) {
  const Tensor* const value = view.graph().constant(operand);
  if (value == nullptr || value->type() != ElementType::Float32 || view.rank(operand) > rank) {
    return std::nullopt;
  }
  if (value->size() == 1) {
    return Reals(channels.count, value->values<float>()[0]);
  }
  const std::int64_t axis = view.rank(operand) - channels.from_end;
  const bool fits =
      axis >= 0 && value->size() == channels.count && value->shape()[axis] == channels.count;
  return fits ? std::optional(reals_of(*value)) : std::nullopt;
}

Epilogue match_epilogue(const GraphView& view, OperationIndex head, ChannelAxis channels,
                        ChannelAffine affine, bool takes_residual) {
  Epilogue epilogue{.affine = std::move(affine)};
  const auto absorb = [&](OperationIndex index) {
    epilogue.operations.push_back(index);
    epilogue.output = view.operation(index).outputs[0];
  };
  absorb(head);

  while (const OperationIndex next = view.sole_consumer(epilogue.output)) {
    std::optional<ChannelAffine> step = affine_of(view, next, epilogue.output, channels);
    if (!step || std::ssize(step->scale) != channels.count) {
      break;
    }
    for (std::int64_t channel = 0; channel < channels.count; ++channel) {
      step->shift[channel] += epilogue.affine.shift[channel] * step->scale[channel];
      step->scale[channel] *= epilogue.affine.scale[channel];
    }
    if (!can_fold(*step)) {
      break;
    }
    epilogue.affine = std::move(*step);
    absorb(next);
  }
  epilogue.scaled = epilogue.output;

  if (const OperationIndex next = view.sole_consumer(epilogue.output); next && takes_residual) {
    const Operation& sum = view.operation(next);
    if ((sum.is("Add") || sum.is("Sum")) && sum.inputs.size() == 2) {
      epilogue.residual = other_input(sum, epilogue.output);
      absorb(next);
    }
  }
  if (const auto match = match_sole_activation(view, epilogue.output)) {
    epilogue.activation = match->activation;
    std::ranges::for_each(match->operations, absorb);
  }
  return epilogue;
}

}  // namespace stagewise
