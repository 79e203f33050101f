// Activations, arithmetic, comparisons, casts and batch norms, with the activation that follows.

#include <algorithm>

#include "graph/ops/elementwise.hpp"
#include "libpipeline/backends/cuda/kernels/epilogue.hpp"

namespace stagewise::cuda {
namespace {

struct Rule {
  std::string_view type;
  MapKind kind;
  std::size_t inputs;
  bool needs_floats = false;
};

constexpr auto rules = std::to_array<Rule>({
    {"Add", MapKind::Add, 2},
    {"And", MapKind::And, 2},
    {"Cast", MapKind::Copy, 1},
    {"Div", MapKind::Div, 2, true},
    {"Equal", MapKind::Equal, 2},
    {"Greater", MapKind::Greater, 2},
    {"GreaterOrEqual", MapKind::GreaterOrEqual, 2},
    {"IsNaN", MapKind::IsNaN, 1},
    {"Less", MapKind::Less, 2},
    {"LessOrEqual", MapKind::LessOrEqual, 2},
    {"Max", MapKind::Max, 2},
    {"Min", MapKind::Min, 2},
    {"Mul", MapKind::Mul, 2},
    {"Not", MapKind::Not, 1},
    {"Or", MapKind::Or, 2},
    {"Pow", MapKind::Pow, 2, true},
    {"Sub", MapKind::Sub, 2},
    {"Sum", MapKind::Add, 2},
    {"Where", MapKind::Where, 3},
});

/// Floats stay in float16 if all large inputs are, unless the result may well be too large for it.
/// So a mask, which holds huge numbers and comes from no product, stays in float32.
ElementType type_for(const std::vector<Array>& inputs, const Shape& shape, bool may_grow) {
  const auto is_half = [](const Array& input) { return input.type == ElementType::Float16; };
  const auto is_wide = [&](const Array& input) {
    return input.type == ElementType::Float32 && element_count(input.shape) == element_count(shape);
  };
  return !may_grow && std::ranges::any_of(inputs, is_half) && std::ranges::none_of(inputs, is_wide)
             ? ElementType::Float16
             : ElementType::Float32;
}

void schedule_map(Scheduler& scheduler, MapKind kind, const std::vector<Array>& inputs,
                  OperandIndex result, const Activation& activation) {
  const Shape& shape = scheduler.shape(result);
  const bool may_grow = kind == MapKind::Pow || kind == MapKind::Where ||
                        activation.kind == Activation::Kind::Exp ||
                        activation.kind == Activation::Kind::Square;
  ElementType type = scheduler.facts()[result].type;
  type = type == ElementType::Float32 ? type_for(inputs, shape, may_grow) : type;
  const bool is_image = std::ranges::any_of(inputs, [&](const Array& input) {
    return input.shape == shape && input.is_in(Layout::ChannelsLast) &&
           !input.is_in(Layout::RowMajor);
  });
  const Array output =
      scheduler.make(type, shape, is_image ? Layout::ChannelsLast : Layout::RowMajor);
  scheduler.map(kind, inputs, output, activation);
  scheduler.define(result, output);
}

/// A batch norm's are its input, its scales and its shifts.
std::vector<Array> inputs_of(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const std::vector<OperandIndex>& operands = call.operation().inputs;
  std::vector<Array> inputs{scheduler.at(operands[0])};
  if (!call.operation().is("BatchNormalization")) {
    std::transform(operands.begin() + 1, operands.end(), std::back_inserter(inputs),
                   [&](OperandIndex operand) { return scheduler.at(operand); });
    return inputs;
  }
  const ChannelAffine affine = batch_norm_affine(call);
  for (const Reals* const numbers : {&affine.scale, &affine.shift}) {
    Array& along_channels =
        inputs.emplace_back(scheduler.constant(upload(*numbers, ElementType::Float32)));
    along_channels.shape.resize(call.rank(0) - 1, 1);
    along_channels.strides.resize(call.rank(0) - 1, 1);
  }
  return inputs;
}

std::optional<MapKind> kind_for(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  const Operation& operation = call.operation();
  if (view.is_float(head) && is_constant_batch_norm(call)) {
    return MapKind::MulAdd;
  }
  const auto* const rule = std::ranges::find(rules, operation.type, &Rule::type);
  const bool fits = rule != rules.end() && rule->inputs == operation.inputs.size() &&
                    !has_legacy_broadcast(operation) &&
                    (!rule->needs_floats || view.is_float(head));
  return fits ? std::optional(rule->kind) : std::nullopt;
}

}  // namespace

std::optional<Match> match_pointwise(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  const auto output_of = [&](const ActivationMatch& match) {
    return view.operation(match.operations.back()).outputs[0];
  };
  for (const OperandIndex input : {operation.input(0), operation.input(1)}) {
    const bool varies = input && view.graph().constant(input) == nullptr;
    if (const auto match = varies ? match_activation(view, head, input) : std::nullopt) {
      return Match::ready(match->operations, [=, output = output_of(*match)](Scheduler& scheduler) {
        schedule_map(scheduler, MapKind::Copy, {scheduler.at(input)}, output, match->activation);
      });
    }
  }
  const std::optional<MapKind> kind = kind_for(view, head);
  if (!kind) {
    return std::nullopt;
  }
  ActivationMatch fused;
  if (view.is_float(head)) {
    fused = match_sole_activation(view, operation.outputs[0]).value_or(ActivationMatch());
  }
  fused.operations.insert(fused.operations.begin(), head);
  return Match::ready(fused.operations, [=, output = output_of(fused)](Scheduler& scheduler) {
    schedule_map(scheduler, *kind, inputs_of(scheduler, head), output, fused.activation);
  });
}

}  // namespace stagewise::cuda
