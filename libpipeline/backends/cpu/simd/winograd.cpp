#include "libpipeline/backends/cpu/simd/winograd.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

template <std::size_t Count>
using Line = std::array<Vector, Count>;

/// For an axis that is left as it is.
struct SideOfOne {
  static constexpr std::int64_t side = 1;
  static constexpr std::int64_t taps = 1;

  static HWY_INLINE Line<1> weights(const Line<1>& g) { return g; }
  static HWY_INLINE Line<1> input(const Line<1>& d) { return d; }
  static HWY_INLINE Line<1> output(const Line<1>& m) { return m; }
};

/// Interpolates at 0, 1, -1 and infinity.
struct SideOfTwo {
  static constexpr std::int64_t side = 2;
  static constexpr std::int64_t taps = 3;

  static HWY_INLINE Line<4> weights(const Line<3>& g) {
    const Vector even = hn::Add(g[0], g[2]);
    return {g[0], hn::Mul(splat(0.5F), hn::Add(even, g[1])),
            hn::Mul(splat(0.5F), hn::Sub(even, g[1])), g[2]};
  }
  static HWY_INLINE Line<4> input(const Line<4>& d) {
    return {hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]), hn::Sub(d[3], d[1])};
  }
  static HWY_INLINE Line<2> output(const Line<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(m[3], hn::Sub(m[1], m[2]))};
  }
};

/// Interpolates at 0, a, -a, b, -b and infinity. With a and b nearly reciprocal, the rounding error
/// is a fraction of what 1 and 2 give, and their powers are still exact.
struct SideOfFour {
  static constexpr std::int64_t side = 4;
  static constexpr std::int64_t taps = 3;
  static constexpr float a = 0.625F;
  static constexpr float b = 1.5F;
  static constexpr float aa = a * a;
  static constexpr float bb = b * b;

  static HWY_INLINE Vector plus(Vector sum, float factor, Vector term) {
    return hn::MulAdd(splat(factor), term, sum);
  }
  static HWY_INLINE Vector minus(Vector sum, float factor, Vector term) {
    return hn::NegMulAdd(splat(factor), term, sum);
  }

  static HWY_INLINE Line<6> weights(const Line<3>& g) {
    const Vector even_a = plus(g[0], aa, g[2]);
    const Vector even_b = plus(g[0], bb, g[2]);
    const Vector norm_a = splat(1 / (2 * aa * (aa - bb)));
    const Vector norm_b = splat(1 / (2 * bb * (bb - aa)));
    return {hn::Mul(g[0], splat(1 / (aa * bb))),     hn::Mul(plus(even_a, a, g[1]), norm_a),
            hn::Mul(minus(even_a, a, g[1]), norm_a), hn::Mul(plus(even_b, b, g[1]), norm_b),
            hn::Mul(minus(even_b, b, g[1]), norm_b), g[2]};
  }
  static HWY_INLINE Line<6> input(const Line<6>& d) {
    const Vector even_a = minus(d[4], bb, d[2]);
    const Vector odd_a = minus(d[3], bb, d[1]);
    const Vector even_b = minus(d[4], aa, d[2]);
    const Vector odd_b = minus(d[3], aa, d[1]);
    return {plus(minus(d[4], aa + bb, d[2]), aa * bb, d[0]),
            plus(even_a, a, odd_a),
            minus(even_a, a, odd_a),
            plus(even_b, b, odd_b),
            minus(even_b, b, odd_b),
            plus(minus(d[5], aa + bb, d[3]), aa * bb, d[1])};
  }
  static HWY_INLINE Line<4> output(const Line<6>& m) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(m[0], hn::Add(even_a, even_b)), plus(hn::Mul(splat(a), odd_a), b, odd_b),
            plus(hn::Mul(splat(aa), even_a), bb, even_b),
            plus(plus(m[5], aa * a, odd_a), bb * b, odd_b)};
  }
};

template <typename Side>
constexpr std::int64_t span_of = Side::side + Side::taps - 1;

/// Applies `Down` to the columns of a rectangle and then `Along` to its rows. It gets the rectangle
/// from `read(row, column)`, and gives the result to `write(row, column, value)`.
template <std::size_t Rows, std::size_t Columns, auto Down, auto Along, typename Read,
          typename Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  constexpr std::size_t new_rows = std::tuple_size_v<decltype(Down(Line<Rows>()))>;
  std::array<Line<Columns>, new_rows> halfway;
  STAGEWISE_UNROLLED
  for (std::size_t column = 0; column < Columns; ++column) {
    Line<Rows> line;
    STAGEWISE_UNROLLED
    for (std::size_t row = 0; row < Rows; ++row) {
      line[row] = read(row, column);
    }
    const Line<new_rows> result = Down(line);
    STAGEWISE_UNROLLED
    for (std::size_t row = 0; row < new_rows; ++row) {
      halfway[row][column] = result[row];
    }
  }
  STAGEWISE_UNROLLED
  for (std::size_t row = 0; row < new_rows; ++row) {
    const auto result = Along(halfway[row]);
    constexpr std::size_t new_columns = std::tuple_size_v<decltype(result)>;
    STAGEWISE_UNROLLED
    for (std::size_t column = 0; column < new_columns; ++column) {
      write(row, column, result[column]);
    }
  }
}

template <typename Y, typename X>
HWY_FLATTEN void transform_weights(const float* const* taps, std::int64_t count, float* points,
                                   std::int64_t point_stride) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    transform<Y::taps, X::taps, Y::weights, X::weights>(
        [=](std::int64_t row, std::int64_t column)
            HWY_ATTR { return load(taps[row * X::taps + column] + at); },
        [=](std::int64_t row, std::int64_t column, Vector value)
            HWY_ATTR { store(value, points + (row * span_of<X> + column) * point_stride + at); });
  }
}

template <typename Y, typename X>
HWY_FLATTEN void transform_input(const WinogradPatch& patch) {
  constexpr std::int64_t span = span_of<X>;
  const std::int64_t stride = patch.point_stride;
  // The last vector overlaps the one before it, in place of a partial one.
  for (std::int64_t channel = 0; channel < patch.channels; channel += lanes) {
    const std::int64_t at = std::min(channel, patch.channels - lanes);
    float* next = patch.points + at;
    transform<span_of<Y>, span, Y::input, X::input>(
        [&](std::int64_t row, std::int64_t column)
            HWY_ATTR { return load(patch.pixels[row * span + column] + at); },
        [&](std::int64_t /*row*/, std::int64_t /*column*/, Vector value) HWY_ATTR {
          store(value, next);
          next += stride;
        });
  }
}

/// How many times the smallest result of a tile its mean may be, on average over the channels. It
/// is about 12 for independent results.
constexpr float widest_spread = 400;

template <typename Y, typename X, bool IsWhole>
HWY_NOINLINE HWY_FLATTEN bool finish_tile(const WinogradTile& shared) {
  constexpr std::int64_t span = span_of<X>;
  const WinogradTile tile = shared;  // A copy, which no store can be taken to change.
  Vector all = splat(0);
  Vector smallest = all;
  for (std::int64_t channel = 0; channel < tile.channels; channel += lanes) {
    const std::int64_t at = std::min(channel, tile.channels - lanes);
    const Vector bias = load(tile.bias + at);
    Vector least = splat(std::numeric_limits<float>::max());
    Vector sum = splat(0);
    transform<span_of<Y>, span, Y::output, X::output>(
        [&](std::int64_t row, std::int64_t column)
            HWY_ATTR { return load(tile.points + (row * span + column) * tile.point_stride + at); },
        [&](std::int64_t row, std::int64_t column, Vector value) HWY_ATTR {
          if (!IsWhole && (row >= tile.rows || column >= tile.columns)) {
            return;
          }
          least = hn::Min(least, hn::Abs(value));
          sum = hn::Add(sum, hn::Abs(value));
          const std::int64_t offset = row * tile.row_stride + column * tile.column_stride + at;
          value = hn::Add(value, bias);
          value = tile.residual != nullptr ? hn::Add(value, load(tile.residual + offset)) : value;
          store(clamp(value, splat(tile.bounds.low), splat(tile.bounds.high)),
                tile.output + offset);
        });
    all = hn::Add(all, sum);
    smallest = hn::Add(smallest, least);
  }
  const float mean =
      hn::GetLane(hn::SumOfLanes(floats, all)) / static_cast<float>(tile.rows * tile.columns);
  return std::isfinite(mean) &&
         mean <= widest_spread * hn::GetLane(hn::SumOfLanes(floats, smallest));
}

template <typename Y, typename X>
bool transform_output(const WinogradTile& tile) {
  return tile.rows == Y::side && tile.columns == X::side ? finish_tile<Y, X, true>(tile)
                                                         : finish_tile<Y, X, false>(tile);
}

template <typename Y, typename X>
constexpr WinogradForm form{Y::side, X::side, transform_weights<Y, X>, transform_input<Y, X>,
                            transform_output<Y, X>};

WinogradForms routines() {
  return {form<SideOfTwo, SideOfTwo>, form<SideOfFour, SideOfFour>, form<SideOfOne, SideOfFour>};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(winograd_forms)
