// Losses, which models also use as scores.

#include "graph/ops/inference.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

std::string_view reduction_of(const Call& call) {
  return call.attributes().choice("reduction", {"mean", "sum", "none"});
}

Types loss_type(const Call& call) {
  call.require_kind(0, NumberKind::Floating);
  return indexed_type(call);
}

Shapes loss_shapes(const Call& call) {
  call.require_rank(0, 2);
  Shape targets = call.shape(0);
  targets.erase(targets.begin() + 1);
  call.require_shape(1, targets);
  call.require_shape(2, {call.shape(0)[1]});
  return {reduction_of(call) == "none" ? targets : Shape(), call.shape(0)};
}

void store_loss(const Call& call, const Reals& logarithms, Tensor& output) {
  const AxisSplit split(call.shape(0), 1);
  const Reals weights = call.has(2) ? reals_of(call.value(2)) : Reals(split.extent, 1);
  const auto* const ignored = call.attributes().find<std::int64_t>("ignore_index");
  const Integers targets = call.integers(1);
  Reals losses(targets.size());
  double total = 0;
  double total_weight = 0;
  for (std::int64_t place = 0; place < std::ssize(targets); ++place) {
    const std::int64_t target = targets[place];
    if (ignored != nullptr && target == *ignored) {
      continue;
    }
    if (target < 0 || target >= split.extent) {
      fail("the target {} is not one of {} classes", target, split.extent);
    }
    const std::int64_t offset =
        (place / split.inner * split.extent + target) * split.inner + place % split.inner;
    total += losses[place] = -logarithms[offset] * weights[target];
    total_weight += weights[target];
  }
  const std::string_view reduction = reduction_of(call);
  store(reduction == "none" ? losses : Reals{reduction == "sum" ? total : total / total_weight},
        output);
}

void evaluate_cross_entropy(const Call& call, Outputs outputs) {
  const Tensor logarithms = evaluate_operator(
      "LogSoftmax", {converted(call.value(0), ElementType::Float64)}, {{"axis", std::int64_t{1}}});
  store_loss(call, reals_of(logarithms), outputs[0]);
  if (outputs.size() > 1) {
    convert_elements(logarithms, outputs[1]);
  }
}

}  // namespace

Operators loss_operators() {
  return {
      {.type = "NegativeLogLikelihoodLoss",
       .inputs = {2, 3},
       .types = loss_type,
       .shapes = loss_shapes,
       .evaluate = [](const Call& call,
                      Outputs out) { store_loss(call, reals_of(call.value(0)), out[0]); }},
      {.type = "SoftmaxCrossEntropyLoss",
       .inputs = {2, 3},
       .outputs = {1, 2},
       .types = loss_type,
       .shapes = loss_shapes,
       .evaluate = evaluate_cross_entropy},
  };
}

}  // namespace stagewise
