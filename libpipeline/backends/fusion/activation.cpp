#include "libpipeline/backends/fusion/activation.hpp"

#include "graph/ops/activation.hpp"
#include "libpipeline/backends/fusion/gated.hpp"

namespace stagewise {
namespace {

using Kind = Activation::Kind;

std::optional<Activation> clip_activation(const Call& call) {
  if (!call.knows(1) || !call.knows(2)) {
    return std::nullopt;
  }
  const auto [low, high] = clip_bounds(call);
  Bounds bounds;
  bounds.low = low ? low.values<float>()[0] : bounds.low;
  bounds.high = high ? high.values<float>()[0] : bounds.high;
  if (std::isnan(bounds.low) || std::isnan(bounds.high)) {
    return std::nullopt;
  }
  return Activation{.bounds = bounds};
}

std::optional<Activation> single_activation(const GraphView& view, OperationIndex index) {
  static const auto* const without_attributes = new std::map<std::string_view, Activation>{
      {"Abs", {Kind::Abs}},
      {"Cos", {Kind::Cos}},
      {"Erf", {Kind::Erf}},
      {"Exp", {Kind::Exp}},
      {"HardSwish", {.kind = Kind::HardSwish, .alpha = 1.0F / 6, .beta = 0.5F}},
      {"Log", {Kind::Log}},
      {"Mish", {Kind::Mish}},
      {"Neg", {Kind::Neg}},
      {"Reciprocal", {Kind::Reciprocal}},
      {"Relu", {.bounds = {.low = 0}}},
      {"Sigmoid", {Kind::Sigmoid}},
      {"Sin", {Kind::Sin}},
      {"Softplus", {Kind::Softplus}},
      {"Sqrt", {Kind::Sqrt}},
      {"Tanh", {Kind::Tanh}},
  };
  const Operation& operation = view.operation(index);
  const Attributes& attributes = operation.attributes;
  if (const auto found = without_attributes->find(operation.type);
      found != without_attributes->end()) {
    return found->second;
  }
  if (operation.is("Clip")) {
    return clip_activation(view.call(index));
  }
  if (operation.is("Elu")) {
    return Activation{.kind = Kind::Elu, .alpha = attributes.number("alpha", 1)};
  }
  if (operation.is("Gelu")) {
    const bool is_exact = attributes.choice("approximate", {"none", "tanh"}) == "none";
    return Activation{is_exact ? Kind::Gelu : Kind::GeluTanh};
  }
  if (operation.is("HardSigmoid")) {
    return Activation{.kind = Kind::HardSigmoid,
                      .alpha = attributes.number("alpha", 0.2F),
                      .beta = attributes.number("beta", 0.5F)};
  }
  if (operation.is("LeakyRelu")) {
    return Activation{.kind = Kind::LeakyRelu, .alpha = attributes.number("alpha", 0.01F)};
  }
  if (operation.is("Swish")) {
    return Activation{.kind = Kind::Swish, .alpha = attributes.number("alpha", 1)};
  }
  if (operation.is("Pow") && view.scalar(operation.input(1), operation.input(0)) == 2.0F) {
    return Activation{Kind::Square};
  }
  return std::nullopt;
}

}  // namespace

std::optional<ActivationMatch> match_activation(const GraphView& view, OperationIndex head,
                                                OperandIndex input) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  if (auto gated = match_gated(view, input); gated && gated->operations.front() == head) {
    return gated;
  }
  const auto single =
      view.operation(head).input(0) == input ? single_activation(view, head) : std::nullopt;
  return single ? std::optional(ActivationMatch{*single, {head}}) : std::nullopt;
}

std::optional<ActivationMatch> match_sole_activation(const GraphView& view, OperandIndex input) {
  const std::vector<OperationIndex>& readers = view.consumers(input);
  auto match = readers.empty() ? std::nullopt : match_activation(view, readers.front(), input);
  return match && view.stays_within(input, match->operations) ? match : std::nullopt;
}

}  // namespace stagewise
