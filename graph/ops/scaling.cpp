// Normalisations and gates that are short formulas of other operators, in double precision.

#include <numeric>

#include "graph/ops/inference.hpp"
#include "graph/ops/normalisation.hpp"

namespace stagewise {
namespace {

/// A tensor of doubles with broadcasting arithmetic.
class Real {
 public:
  explicit Real(const Tensor& tensor) : tensor_(converted(tensor, ElementType::Float64)) {}
  explicit Real(double value) : tensor_(Tensor::of<double>({}, {value})) {}

  const Tensor& tensor() const { return tensor_; }
  Real as(Shape shape) const { return Real(reshaped(tensor_, std::move(shape))); }

  Real apply(std::string type, Attributes attributes = {}) const {
    return Real(evaluate_operator(std::move(type), {tensor_}, std::move(attributes)));
  }
  Real with(std::string type, const Real& other) const {
    return Real(evaluate_operator(std::move(type), {tensor_, other.tensor_}));
  }
  /// It keeps the axes, and with none listed reduces all.
  Real reduce(std::string type, const Integers& axes) const {
    return Real(
        evaluate_operator(std::move(type), {tensor_, Tensor::of({std::ssize(axes)}, axes)}));
  }

  Real operator+(const Real& other) const { return with("Add", other); }
  Real operator-(const Real& other) const { return with("Sub", other); }
  Real operator*(const Real& other) const { return with("Mul", other); }
  Real operator/(const Real& other) const { return with("Div", other); }

 private:
  Tensor tensor_;
};

Integers axes_from(std::int64_t first, std::int64_t rank) {
  Integers axes(std::max<std::int64_t>(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Real rms_norm(const Call& call) {
  const Real x(call.value(0));
  const Real squares = (x * x).reduce("ReduceMean", axes_from(call.axis(-1), call.rank(0)));
  return x / (squares + Real(epsilon_of(call.operation()))).apply("Sqrt") * Real(call.value(1));
}

/// Before opset 21 the scale and the bias are for each group, and since then for each channel.
Real group_norm(const Call& call) {
  call.require_rank(0, 2);
  const AxisSplit split(call.shape(0), 1);
  const auto groups = call.attributes().required<std::int64_t>("num_groups");
  if (groups < 1 || split.extent % groups != 0) {
    fail("{} channels do not divide into {} groups", split.extent, groups);
  }
  const std::int64_t count = call.opset() < 21 ? groups : split.extent;
  for (const std::size_t input : {1, 2}) {
    if (call.value(input).size() != count) {
      call.require_shape(input, {count});
    }
  }
  const Real x = Real(call.value(0)).as({split.outer, groups, split.extent / groups, split.inner});
  const Real centred = x - x.reduce("ReduceMean", {2, 3});
  const Real variance = (centred * centred).reduce("ReduceMean", {2, 3});
  const Shape each{groups, count / groups, 1};
  return (centred / (variance + Real(epsilon_of(call.operation()))).apply("Sqrt") *
              Real(call.value(1)).as(each) +
          Real(call.value(2)).as(each))
      .as(call.shape(0));
}

Real mean_variance_norm(const Call& call) {
  const Integers axes = call.attributes().integers("axes", {0, 2, 3});
  const Real x(call.value(0));
  const Real centred = x - x.reduce("ReduceMean", axes);
  return centred / ((centred * centred).reduce("ReduceMean", axes).apply("Sqrt") +
                    Real(call.attributes().number("epsilon", 1e-9F)));
}

/// A line of zeros stays one.
Real lp_norm(const Call& call) {
  const std::int64_t power = call.attributes().integer("p", 2);
  if (power != 1 && power != 2) {
    fail("p is {}, but must be 1 or 2", power);
  }
  const Real x(call.value(0));
  const Real norm = x.reduce(power == 1 ? "ReduceL1" : "ReduceL2", {call.axis(-1)});
  return x / norm.with("Max", Real(std::numeric_limits<double>::min()));
}

/// Each channel is damped by the mean square of its neighbours, of which those outside count as 0.
Real local_response_norm(const Call& call) {
  call.require_rank(0, 2);
  const Attributes& attributes = call.attributes();
  const auto size = attributes.required<std::int64_t>("size");
  if (size < 1) {
    fail("size is {}, but must be at least 1", size);
  }
  const AxisSplit split(call.shape(0), 1);
  const Real x = Real(call.value(0)).as({split.outer, 1, split.extent, split.inner});
  const Real squares =
      (x * x).apply("AveragePool", {{"kernel_shape", Integers{size, 1}},
                                    {"pads", Integers{(size - 1) / 2, 0, size / 2, 0}},
                                    {"count_include_pad", std::int64_t{1}}});
  const Real damping =
      Real(attributes.number("bias", 1)) + Real(attributes.number("alpha", 1e-4F)) * squares;
  return (x / damping.with("Pow", Real(attributes.number("beta", 0.75)))).as(call.shape(0));
}

Operator formula(std::string_view type, std::size_t inputs,
                 std::function<Real(const Call&)> compute,
                 Types (*types)(const Call&) = floating_type) {
  const auto evaluate = [compute = std::move(compute)](const Call& call, Outputs outputs) {
    const Tensor result = compute(call).tensor();
    if (result.shape() != call.shape(0)) {
      fail("its other inputs do not broadcast to {}", to_string(call.shape(0)));
    }
    convert_elements(result, outputs[0]);
  };
  return {.type = type, .inputs = {inputs}, .types = types, .evaluate = evaluate};
}

Operator gate(std::string_view type, const char* activation) {
  return formula(type, 2, [activation](const Call& call) {
    call.require_shape(1, call.shape(0));
    return Real(call.value(0)).apply(activation, call.attributes()) * Real(call.value(1));
  });
}

}  // namespace

Operators scaling_operators() {
  return {
      gate("GeGLU", "Gelu"),
      gate("SwiGLU", "Swish"),
      formula("GroupNormalization", 3, group_norm),
      formula("LpNormalization", 1, lp_norm),
      formula("LRN", 1, local_response_norm),
      formula("MeanVarianceNormalization", 1, mean_variance_norm),
      formula("RMSNormalization", 2, rms_norm,
              [](const Call& call) { return Types{call.type(1)}; }),
  };
}

}  // namespace stagewise
