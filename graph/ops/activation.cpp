// The non-linearities of neural networks.

#include "graph/ops/activation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {

std::pair<Tensor, Tensor> clip_bounds(const Call& call) {
  const auto bound = [&](std::size_t input, std::string_view attribute) {
    if (call.has(input)) {
      return reshaped(call.scalar(input), {});
    }
    const auto* const value = call.attributes().find<float>(attribute);
    return value != nullptr ? converted(Tensor::of<float>({}, {*value}), call.type(0)) : Tensor();
  };
  return {bound(1, "min"), bound(2, "max")};
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

double softsign(double x) {
  return x / (1 + std::abs(x));
}

namespace {

void evaluate_clip(const Call& call, Outputs outputs) {
  const auto [low, high] = clip_bounds(call);
  Tensor& output = outputs[0];
  copy_bytes(call.value(0), output);
  if (low) {
    combine_elements(output, low, output, [](auto x, auto bound) { return x < bound ? bound : x; });
  }
  if (high) {
    combine_elements(output, high, output,
                     [](auto x, auto bound) { return x > bound ? bound : x; });
  }
}

void evaluate_relu(const Call& call, Outputs outputs) {
  map_elements(call.value(0), outputs[0],
               []<typename Number>(Number x) { return std::max(x, Number{0}); });
}

void evaluate_shrink(const Call& call, Outputs outputs) {
  const double bias = call.attributes().number("bias", 0);
  const double threshold = call.attributes().number("lambd", 0.5);
  Reals values = reals_of(call.value(0));
  for (double& x : values) {
    x = x < -threshold ? x + bias : x > threshold ? x - bias : 0;
  }
  store(std::move(values), outputs[0]);
}

RealFunction celu(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 1);
  return [=](double x) { return x > 0 ? x : alpha * std::expm1(x / alpha); };
}

RealFunction elu(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 1);
  return [=](double x) { return x > 0 ? x : alpha * std::expm1(x); };
}

RealFunction gelu(const Attributes& attributes) {
  if (attributes.choice("approximate", {"none", "tanh"}) == "none") {
    return [](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); };
  }
  const double scale = std::sqrt(2 / std::numbers::pi);
  return [=](double x) { return 0.5 * x * (1 + std::tanh(scale * (x + 0.044715 * x * x * x))); };
}

RealFunction hard_sigmoid(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 0.2F);
  const double beta = attributes.number("beta", 0.5F);
  return [=](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); };
}

RealFunction leaky_relu(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 0.01F);
  return [=](double x) { return x < 0 ? alpha * x : x; };
}

RealFunction selu(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 1.67326324F);
  const double gamma = attributes.number("gamma", 1.05070099F);
  return [=](double x) { return gamma * (x > 0 ? x : alpha * std::expm1(x)); };
}

RealFunction swish(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 1);
  return [=](double x) { return x * sigmoid(alpha * x); };
}

RealFunction thresholded_relu(const Attributes& attributes) {
  const double alpha = attributes.number("alpha", 1);
  return [=](double x) { return x > alpha ? x : 0; };
}

double hard_swish(double x) {
  return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
}

double mish(double x) {
  return x * std::tanh(softplus(x));
}

}  // namespace

Operators activation_operators() {
  return {
      {.type = "Clip", .inputs = {1, 3}, .evaluate = evaluate_clip},
      {.type = "Relu", .evaluate = evaluate_relu},
      {.type = "Shrink", .evaluate = evaluate_shrink},
      real_operator("Celu", celu),
      real_operator("Elu", elu),
      real_operator("Gelu", gelu),
      real_operator("HardSigmoid", hard_sigmoid),
      real_operator("HardSwish", hard_swish),
      real_operator("LeakyRelu", leaky_relu),
      real_operator("Mish", mish),
      real_operator("Selu", selu),
      real_operator("Sigmoid", sigmoid),
      real_operator("Softplus", softplus),
      real_operator("Softsign", softsign),
      real_operator("Swish", swish),
      real_operator("ThresholdedRelu", thresholded_relu),
  };
}

}  // namespace stagewise
