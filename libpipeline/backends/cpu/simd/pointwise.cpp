// GCC then interleaves the long chains of several vectors, which processors do not look far enough
// ahead to do.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns")
#endif

#include "libpipeline/backends/cpu/simd/pointwise.hpp"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

/// `value * sigmoid(slope * x)`
HWY_INLINE Vector gated(Vector value, Vector x, float slope) {
  return hn::Div(value, hn::Add(splat(1), power_of_two(hn::Mul(x, splat(-log2_of_e * slope)))));
}

HWY_INLINE Vector hard_sigmoid(Vector x, float alpha, float beta) {
  return clamp(hn::MulAdd(x, splat(alpha), splat(beta)), splat(0), splat(1));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  // From 10 on, the result rounds to 1.
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(floats, clamp(x, splat(-10), splat(10))));
}

/// How likely a standard normal number is to exceed x >= 0, within 1e-7. The logarithm of that is a
/// weighted minimax fit from 0 to 6, which goes on falling beyond. For NaN it may be anything.
HWY_INLINE Vector normal_tail(Vector x) {
  x = hn::Min(x, splat(16));
  // The even and the odd powers apart, which halves the chain.
  const Vector square = hn::Mul(x, x);
  const Vector even =
      polynomial(square, -9.96870606e-7F, -8.47448233e-5F, 7.33954218e-3F, -0.459162572F, -1.0F);
  const Vector odd =
      polynomial(square, 1.7413738e-5F, -3.68334966e-4F, -0.0526636044F, -1.15110918F);
  return power_of_two(hn::MulAdd(x, odd, even));
}

HWY_INLINE Vector error_function(Vector x) {
  // Near 0 the complement loses the relative precision, which the Taylor series keeps.
  const Vector square = hn::Mul(x, x);
  const Vector series =
      polynomial(square, -0.026866171F, 0.112837917F, -0.376126389F, 1.128379167F);
  const Vector tail = normal_tail(hn::Mul(hn::Abs(x), splat(1.41421356F)));
  const Vector far = hn::CopySign(hn::NegMulAdd(splat(2), tail, splat(1)), x);
  return hn::IfThenElse(hn::Ge(square, splat(0.0625F)), far, hn::Mul(x, series));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vector gelu_tanh(Vector x) {
  const Vector factor = hn::MulAdd(hn::Mul(x, x), splat(0.0713548163F), splat(1.5957691216F));
  return gated(x, hn::Mul(x, factor), 1);
}

HWY_INLINE Vector leak(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, slope), x);
}

/// Highway's `result` for the lanes from `low` to `high`, where it is right, and the C library's
/// `exact(x)` for any others.
HWY_INLINE Vector within_range(Vector x, float low, float high, Vector result,
                               float (*exact)(float)) {
  if (HWY_LIKELY(hn::AllTrue(floats, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high)))))) {
    return result;
  }
  std::array<float, lanes> given;
  std::array<float, lanes> results;
  store(x, given.data());
  store(result, results.data());
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    results[lane] = given[lane] >= low && given[lane] <= high ? results[lane] : exact(given[lane]);
  }
  return load(results.data());
}

constexpr float widest_angle = 30'000;

HWY_INLINE Vector held_angle(Vector x) {
  return hn::IfThenElseZero(hn::Le(hn::Abs(x), splat(widest_angle)), x);
}

HWY_INLINE Vector logarithm(Vector x) {
  using Limits = std::numeric_limits<float>;
  return within_range(x, Limits::min(), Limits::max(), hn::Log(floats, x), logf);
}

HWY_INLINE Vector exponential_unit(Vector x, float alpha) {
  const auto is_negative = hn::Lt(x, splat(0));
  const Vector held = hn::IfThenElseZero(is_negative, hn::Max(x, splat(-80)));
  return hn::IfThenElse(is_negative, hn::Mul(splat(alpha), hn::Expm1(floats, held)), x);
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector rest = hn::Log1p(floats, exponential(hn::Neg(hn::Abs(x))));
  return hn::Add(larger(x, splat(0)), rest);
}

/// With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2). From 20 on it rounds to 1.
HWY_INLINE Vector mish(Vector x) {
  const Vector e = exponential(smaller(x, splat(20)));
  const Vector n = hn::Mul(e, hn::Add(e, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

template <typename Function>
HWY_NOINLINE HWY_FLATTEN void map(const float* input, float* output, std::int64_t count,
                                  Function function) {
  std::int64_t done = 0;
  for (; done + 4 * lanes <= count; done += 4 * lanes) {
    const Vector a = function(load(input + done));
    const Vector b = function(load(input + done + lanes));
    const Vector c = function(load(input + done + 2 * lanes));
    const Vector d = function(load(input + done + 3 * lanes));
    store(a, output + done);
    store(b, output + done + lanes);
    store(c, output + done + 2 * lanes);
    store(d, output + done + 3 * lanes);
  }
  for_vectors(count - done, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    store_some(function(load_some(input + done + at, rest)), output + done + at, rest);
  });
}

void activate(const Activation& activation, const float* input, float* output, std::int64_t count) {
  using Kind = Activation::Kind;
  const auto apply = [&](auto function) HWY_ATTR { map(input, output, count, function); };
  const Bounds bounds = activation.bounds;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Kind::Clamp:
      return apply([=](Vector x)
                       HWY_ATTR { return clamp(x, splat(bounds.low), splat(bounds.high)); });
    case Kind::Abs:
      return apply([](Vector x) HWY_ATTR { return hn::Abs(x); });
    case Kind::Cos:
      return apply([](Vector x) HWY_ATTR {
        return within_range(x, -widest_angle, widest_angle, hn::Cos(floats, held_angle(x)), cosf);
      });
    case Kind::Elu:
      return apply([=](Vector x) HWY_ATTR { return exponential_unit(x, alpha); });
    case Kind::Erf:
      return apply([](Vector x) HWY_ATTR { return error_function(x); });
    case Kind::Exp:
      return apply([](Vector x) HWY_ATTR { return exponential(x); });
    case Kind::Gelu:
      return apply([](Vector x) HWY_ATTR { return gelu(x); });
    case Kind::GeluTanh:
      return apply([](Vector x) HWY_ATTR { return gelu_tanh(x); });
    case Kind::HardSigmoid:
      return apply([=](Vector x) HWY_ATTR { return hard_sigmoid(x, alpha, beta); });
    case Kind::HardSwish:
      return apply([=](Vector x) HWY_ATTR { return hn::Mul(x, hard_sigmoid(x, alpha, beta)); });
    case Kind::LeakyRelu:
      return apply([=](Vector x) HWY_ATTR { return leak(x, splat(alpha)); });
    case Kind::Log:
      return apply([](Vector x) HWY_ATTR { return logarithm(x); });
    case Kind::Mish:
      return apply([](Vector x) HWY_ATTR { return mish(x); });
    case Kind::Neg:
      return apply([](Vector x) HWY_ATTR { return hn::Neg(x); });
    case Kind::Reciprocal:
      return apply([](Vector x) HWY_ATTR { return hn::Div(splat(1), x); });
    case Kind::Sigmoid:
      return apply([](Vector x) HWY_ATTR { return gated(splat(1), x, 1); });
    case Kind::Sin:
      return apply([](Vector x) HWY_ATTR {
        return within_range(x, -widest_angle, widest_angle, hn::Sin(floats, held_angle(x)), sinf);
      });
    case Kind::Softplus:
      return apply([](Vector x) HWY_ATTR { return softplus(x); });
    case Kind::Sqrt:
      return apply([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case Kind::Square:
      return apply([](Vector x) HWY_ATTR { return hn::Mul(x, x); });
    case Kind::Swish:
      return apply([=](Vector x) HWY_ATTR { return gated(x, x, alpha); });
    case Kind::Tanh:
      return apply([](Vector x) HWY_ATTR { return hyperbolic_tangent(x); });
  }
}

void activate_rows(const Activation& activation, float* first, std::int64_t rows,
                   std::int64_t stride, std::int64_t count) {
  if (stride == count) {
    count *= std::exchange(rows, 1);
  }
  for (std::int64_t row = 0; row < rows; ++row, first += stride) {
    activate(activation, first, first, count);
  }
}

HWY_FLATTEN void scale_pixels(const float* input, const float* scale, const float* shift,
                              Bounds bounds, float* output, std::int64_t pixels,
                              std::int64_t channels) {
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel, input += channels, output += channels) {
    for_vectors(channels, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
      const Vector value = hn::MulAdd(load_some(input + at, rest), load_some(scale + at, rest),
                                      load_some(shift + at, rest));
      store_some(clamp(value, splat(bounds.low), splat(bounds.high)), output + at, rest);
    });
  }
}

HWY_FLATTEN void divide_rows(const float* divisors, float* first, std::int64_t rows,
                             std::int64_t stride, std::int64_t count) {
  for (std::int64_t row = 0; row < rows; ++row, first += stride) {
    const Vector inverse = splat(1 / divisors[row]);
    for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
      store_some(hn::Mul(load_some(first + at, rest), inverse), first + at, rest);
    });
  }
}

template <typename Function>
HWY_FLATTEN void zip(Lane left, Lane right, float* output, std::int64_t count, Function function) {
  const float one = *left.data;
  const float other = *right.data;
  if (left.repeats && right.repeats) {
    std::fill_n(output, count, hn::GetLane(function(splat(one), splat(other))));
  } else if (left.repeats) {
    map(right.data, output, count, [=](Vector x) HWY_ATTR { return function(splat(one), x); });
  } else if (right.repeats) {
    map(left.data, output, count, [=](Vector x) HWY_ATTR { return function(x, splat(other)); });
  } else {
    for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
      store_some(function(load_some(left.data + at, rest), load_some(right.data + at, rest)),
                 output + at, rest);
    });
  }
}

void combine(BinaryKind kind, Lane left, Lane right, float* output, std::int64_t count) {
  const auto apply = [&](auto function) HWY_ATTR { zip(left, right, output, count, function); };
  switch (kind) {
    case BinaryKind::Add:
      return apply([](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); });
    case BinaryKind::Sub:
      return apply([](Vector a, Vector b) HWY_ATTR { return hn::Sub(a, b); });
    case BinaryKind::Mul:
      return apply([](Vector a, Vector b) HWY_ATTR { return hn::Mul(a, b); });
    case BinaryKind::Div:
      return apply([](Vector a, Vector b) HWY_ATTR { return hn::Div(a, b); });
    case BinaryKind::Max:
      return apply([](Vector a, Vector b) HWY_ATTR { return larger(a, b); });
    case BinaryKind::Min:
      return apply([](Vector a, Vector b) HWY_ATTR { return smaller(a, b); });
    case BinaryKind::PRelu:
      return apply([](Vector a, Vector b) HWY_ATTR { return leak(a, b); });
  }
}

PointwiseRoutines routines() {
  return {activate, activate_rows, scale_pixels, divide_rows, combine};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(pointwise_routines)
