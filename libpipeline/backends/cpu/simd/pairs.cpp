#include "libpipeline/backends/cpu/simd/pairs.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "libpipeline/backends/cpu/simd/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/pairs.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

// Of three terms, the first is multiplied as usual and the other two are a pair.

/// A tile's sums take 16 registers, and three lines of weights 6. So it needs a processor with 32.
constexpr std::int64_t most_rows = 8;
constexpr std::int64_t most_vectors = 2;
constexpr std::int64_t strip_width = most_vectors * lanes;

HWY_INLINE std::int64_t whole_vectors(std::int64_t count) {
  return (count + lanes - 1) / lanes * lanes;
}

HWY_INLINE float sum_of_lanes(Vector value) {
  return hn::GetLane(hn::SumOfLanes(floats, value));
}

/// The largest that is no larger; 0 for a denormal number.
HWY_INLINE float power_of_two_below(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0x7f800000U);
}

/// The size of the numbers in each lane.
struct Magnitude {
  /// Empty braces would leave NEON's vectors unset.
  static HWY_INLINE Magnitude none() { return {splat(0), splat(0)}; }

  HWY_INLINE void add(Vector value) {
    squares = hn::MulAdd(value, value, squares);
    largest = hn::Max(largest, hn::Abs(value));
  }

  /// Near the root mean square of `count` numbers, even where their squares underflow.
  static HWY_INLINE float scale(float squares, float largest, std::int64_t count) {
    return power_of_two_below(std::max(std::sqrt(squares), largest) /
                              std::sqrt(static_cast<float>(count)));
  }

  Vector squares;
  Vector largest;
};

/// Calls `visit(column, weights, stride)` for each vector of columns, with its first weights and
/// the distance to the next ones.
template <typename Visit>
HWY_INLINE void for_columns(const PairPanels& all, const Visit& visit) {
  for (std::int64_t first = 0; first < all.columns; first += panel_width) {
    const std::int64_t width = std::min(panel_width, whole_vectors(all.columns - first));
    for (std::int64_t at = 0; at < width; at += lanes) {
      visit(first + at, all.weights + first * all.depth + at, width);
    }
  }
}

HWY_INLINE Vector inverse_or_zero(Vector value) {
  return hn::IfThenZeroElse(hn::Eq(value, splat(0)), hn::Div(splat(1), value));
}

/// False unless the weights are finite and some have a fraction. Products of whole numbers are
/// exact in a usual product, and a model may count on that.
HWY_INLINE bool find_scales(const PairPanels& all, float* scales) {
  Vector squares = splat(0);
  Vector fractions = splat(0);
  for_columns(all, [&](std::int64_t column, const float* weights, std::int64_t stride) HWY_ATTR {
    Magnitude own = Magnitude::none();
    for (std::int64_t k = 0; k < all.depth; ++k) {
      const Vector value = load(weights + k * stride);
      own.add(value);
      fractions = hn::Or(fractions, hn::Sub(value, hn::Round(value)));
    }
    std::array<float, lanes> largest;
    store(own.largest, largest.data());
    store(own.squares, scales + column);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      scales[column + lane] = Magnitude::scale(scales[column + lane], largest[lane], all.depth);
    }
    squares = hn::Add(squares, own.squares);
  });
  return std::isfinite(sum_of_lanes(squares)) && !hn::AllTrue(floats, hn::Eq(fractions, splat(0)));
}

/// The signs make the pairs' products cancel, where the inputs or the weights are all positive.
HWY_INLINE void find_factors(const PairPanels& all, const float* scales, float* factors) {
  constexpr std::int64_t together = 32;
  for (std::int64_t first = 0; first < all.depth; first += together) {
    const std::int64_t count = std::min(together, all.depth - first);
    std::array<Magnitude, together> lines;
    for (Magnitude& line : lines) {
      line = Magnitude::none();
    }
    for_columns(all, [&](std::int64_t column, const float* weights, std::int64_t stride) HWY_ATTR {
      const Vector inverse = inverse_or_zero(load(scales + column));
      for (std::int64_t k = 0; k < count; ++k) {
        lines[k].add(hn::Mul(load(weights + (first + k) * stride), inverse));
      }
    });
    for (std::int64_t k = 0; k < count; ++k) {
      const float largest = hn::GetLane(hn::MaxOfLanes(floats, lines[k].largest));
      const float size = Magnitude::scale(sum_of_lanes(lines[k].squares), largest, all.columns);
      factors[first + k] = (first + k) % 6 == 1 ? -size : size;
    }
  }
}

/// A pair's rounding error follows the size of the whole row and column. So a matrix that is mostly
/// small, like a bank of filters or a mask, would lose the precision of its small results.
HWY_INLINE bool is_dense(const PairPanels& all, const float* scales, const float* factors) {
  std::size_t small = 0;
  for_columns(all, [&](std::int64_t column, const float* weights, std::int64_t stride) HWY_ATTR {
    const Vector bound = hn::Mul(load(scales + column), splat(1.0F / 64));
    for (std::int64_t k = 0; k < all.depth; ++k) {
      small += hn::CountTrue(floats, hn::Lt(hn::Abs(load(weights + k * stride)),
                                            hn::Mul(bound, splat(std::abs(factors[k])))));
    }
  });
  const auto zeros = [](const float* sizes, std::int64_t count) {
    return std::count(sizes, sizes + count, 0.0F);
  };
  return static_cast<std::int64_t>(small) * 4 <
         (all.depth - zeros(factors, all.depth)) * (all.columns - zeros(scales, all.columns));
}

HWY_FLATTEN bool balance(const PairPanels& all, float* scales, float* factors) {
  if (!find_scales(all, scales)) {
    return false;
  }
  find_factors(all, scales, factors);
  if (!is_dense(all, scales, factors)) {
    return false;
  }
  std::vector<float> inverses(all.depth);
  std::transform(factors, factors + all.depth, inverses.begin(),
                 [](float factor) { return factor != 0 ? 1 / factor : 0; });
  for_columns(all, [&](std::int64_t column, float* weights, std::int64_t stride) HWY_ATTR {
    const Vector inverse = inverse_or_zero(load(scales + column));
    for (std::int64_t k = 0; k < all.depth; ++k, weights += stride) {
      store(hn::Mul(hn::Mul(load(weights), inverse), splat(inverses[k])), weights);
    }
  });
  return true;
}

HWY_FLATTEN void regroup(const PairPanels& all, std::int64_t first, std::int64_t count,
                         float* corrections) {
  for_columns(all, [&](std::int64_t column, const float* weights, std::int64_t stride) HWY_ATTR {
    Vector sum = splat(0);
    for (std::int64_t k = first + 1; k + 1 < first + count; k += 3) {
      sum = hn::NegMulAdd(load(weights + k * stride), load(weights + (k + 1) * stride), sum);
    }
    store(sum, corrections + column);
  });
  std::vector<float> lines;
  for (std::int64_t column = 0; column < all.columns; column += panel_width) {
    const std::int64_t width = std::min(panel_width, whole_vectors(all.columns - column));
    float* target = all.weights + column * all.depth + first * width;
    lines.assign(target, target + count * width);
    for (std::int64_t strip = 0; strip < width; strip += strip_width) {
      for (std::int64_t k = 0; k < count; ++k) {
        for (std::int64_t at = strip; at < std::min(strip + strip_width, width); at += lanes) {
          store(load(&lines[k * width + at]), target);
          target += lanes;
        }
      }
    }
  }
}

/// 1 where a term is the first of a pair.
constexpr auto pair_starts = [] {
  std::array<float, deepest_slice> all{};
  for (std::size_t k = 1; k < all.size(); k += 3) {
    all[k] = 1;
  }
  return all;
}();

/// Gives the sum of the squares, and leaves a vector of zeros after the terms.
HWY_INLINE float gather_terms(const float* row, std::span<const Piece> pieces, const float* factors,
                              float* terms) {
  Vector squares = splat(0);
  Vector others = splat(0);
  for (const auto [offset, count] : pieces) {
    for_vectors(count, [&, source = row + offset](std::int64_t at, std::int64_t rest) HWY_ATTR {
      const Vector term = hn::Mul(load_some(source + at, rest), load_some(factors + at, rest));
      store(term, terms + at);
      squares = std::exchange(others, hn::MulAdd(term, term, squares));
    });
    factors += count;
    terms += count;
  }
  store(splat(0), terms);
  return sum_of_lanes(hn::Add(squares, others));
}

/// `row.scale` comes in as the sum of the squares. A NaN among the terms needs no care.
HWY_INLINE void scale_terms(StagedRow& row, std::int64_t depth) {
  float* const terms = row.terms.data();
  const float squares = row.scale;
  if (squares < 1e-30F || squares > 1e30F) {
    const bool is_zero = std::all_of(terms, terms + depth, [](float term) { return term == 0; });
    row.scale = is_zero ? 0 : std::numeric_limits<float>::quiet_NaN();
    row.correction = 0;
    return;
  }
  const float scale =
      std::isnan(squares) ? 1 : power_of_two_below(std::sqrt(squares / static_cast<float>(depth)));
  const Vector inverse = splat(1 / scale);
  Vector sum = splat(0);
  Vector other = splat(0);
  for (std::int64_t at = 0; at < depth; at += lanes) {
    const Vector term = hn::Mul(load(terms + at), inverse);
    const Vector next = hn::Mul(load(terms + at + 1), load(&pair_starts[at]));
    store(term, terms + at);
    sum = std::exchange(other, hn::NegMulAdd(term, next, sum));
  }
  row.scale = scale;
  row.correction = sum_of_lanes(hn::Mul(hn::Add(sum, other), inverse));
}

/// Each pass goes over a few rows, so that none waits for the folding of a row's lanes.
HWY_FLATTEN void stage(const float* left, std::span<const std::int64_t> starts,
                       std::span<const Piece> pieces, const float* factors, StagedRow* rows) {
  constexpr std::size_t together = 4;
  const std::int64_t depth =
      std::accumulate(pieces.begin(), pieces.end(), std::int64_t{0},
                      [](std::int64_t sum, Piece piece) { return sum + piece.count; });
  for (std::size_t first = 0; first < starts.size(); first += together) {
    const std::size_t last = std::min(first + together, starts.size());
    for (std::size_t row = first; row < last; ++row) {
      rows[row].scale = gather_terms(left + starts[row], pieces, factors, rows[row].terms.data());
    }
    for (std::size_t row = first; row < last; ++row) {
      scale_terms(rows[row], depth);
    }
  }
}

/// In this order, like `accumulate`.
HWY_INLINE Vector add_now(Vector one, Vector other) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  Vector sum;
  asm volatile("vaddps %2, %1, %0" : "=v"(sum.raw) : "v"(one.raw), "v"(other.raw));
  return sum;
#else
  return hn::Add(one, other);
#endif
}

template <std::size_t Rows, std::size_t Vectors>
struct PairSums {
  using Line = std::array<Vector, Vectors>;
  static constexpr std::int64_t width = Vectors * lanes;

  static HWY_INLINE Line line_at(const float* weights) {
    Line line;
    STAGEWISE_UNROLLED
    for (std::size_t v = 0; v < Vectors; ++v) {
      line[v] = load(weights + v * lanes);
    }
    return line;
  }

  static HWY_INLINE void add_single(Line& sum, const float* term, const Line& weights) {
    const Vector factor = load_splat(term);
    STAGEWISE_UNROLLED
    for (std::size_t v = 0; v < Vectors; ++v) {
      accumulate(sum[v], factor, weights[v]);
    }
  }

  HWY_INLINE void add_singles(const StagedRow* rows, std::int64_t k, const float* weights) {
    const Line line = line_at(weights);
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      add_single(sums[r], &rows[r].terms[k], line);
    }
  }

  HWY_INLINE void add_triple(const StagedRow* rows, std::int64_t k, const float* weights) {
    const Line single = line_at(weights);
    const Line first = line_at(weights + width);
    const Line second = line_at(weights + 2 * width);
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      add_single(sums[r], &rows[r].terms[k], single);
      const Vector one = load_splat(&rows[r].terms[k + 1]);
      const Vector other = load_splat(&rows[r].terms[k + 2]);
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        accumulate(sums[r][v], add_now(one, second[v]), add_now(other, first[v]));
      }
    }
  }

  HWY_INLINE void start(const StagedRow* rows, const float* corrections) {
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = hn::Add(load_splat(&rows[r].correction), load(corrections + v * lanes));
      }
    }
  }

  template <bool IsWhole>
  HWY_INLINE void finish(const PairTile& tile, std::int64_t column) const {
    const Line scales = line_at(tile.scales + column);
    const Line bias = line_at(tile.bias != nullptr ? tile.bias + column : no_bias.data());
    const Vector low = splat(tile.bounds.low);
    const Vector high = splat(tile.bounds.high);
    const StagedRow* const rows = tile.rows.data();
    const float* const residual = tile.residual;
    float* const output = tile.output;
    const std::int64_t stride = tile.output_stride;
    const std::int64_t columns = tile.columns - column;
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r, column += stride) {
      const Vector scale = load_splat(&rows[r].scale);
      STAGEWISE_UNROLLED
      for (std::int64_t v = 0; v < std::int64_t{Vectors}; ++v) {
        const std::int64_t at = column + v * lanes;
        const std::int64_t rest = IsWhole ? lanes : columns - v * lanes;
        Vector sum = hn::MulAdd(hn::Mul(sums[r][v], scale), scales[v], bias[v]);
        sum = residual != nullptr ? hn::Add(sum, load_some(residual + at, rest)) : sum;
        store_some(clamp(sum, low, high), output + at, rest);
      }
    }
  }

  std::array<Line, Rows> sums;
};

template <std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_strip(PairTile& tile, std::int64_t column) {
  const float* weights = tile.weights + column * tile.depth;
  constexpr std::int64_t width = Vectors * lanes;
  const StagedRow* const rows = tile.rows.data();
  const std::int64_t below = column + Rows * tile.output_stride;
  prefetch_rows<Rows, width>(tile.output + below, tile.output_stride);
  if (tile.residual != nullptr && tile.residual != tile.output) {
    prefetch_rows<Rows, width>(tile.residual + below, tile.output_stride);
  }
  PairSums<Rows, Vectors> sums;
  sums.start(rows, tile.corrections + column);
  const std::byte* prefetch = tile.prefetch;
  const std::int64_t prefetch_step = tile.prefetch_step;
  const std::int64_t depth = tile.depth;
  std::int64_t k = 0;
  for (; k + 3 <= depth; k += 3, weights += 3 * width, prefetch += prefetch_step) {
    __builtin_prefetch(prefetch, 0, 2);
    sums.add_triple(rows, k, weights);
  }
  for (; k < depth; ++k, weights += width) {
    sums.add_singles(rows, k, weights);
  }
  tile.prefetch = prefetch;
  column + width <= tile.columns ? sums.template finish<true>(tile, column)
                                 : sums.template finish<false>(tile, column);
}

template <std::size_t... Shape>
constexpr auto strip_table(std::index_sequence<Shape...> /*shapes*/) {
  return std::array{multiply_strip<Shape / most_vectors + 1, Shape % most_vectors + 1>...};
}

void multiply_pairs(PairTile& tile) {
  static constexpr auto by_shape =
      strip_table(std::make_index_sequence<most_rows * most_vectors>());
  const auto* const by_vectors = &by_shape[(tile.rows.size() - 1) * most_vectors];
  for (std::int64_t column = 0; column < tile.columns; column += strip_width) {
    by_vectors[column + lanes < tile.columns ? 1 : 0](tile, column);
  }
}

/// The scalar fallback pairs too, so that every machine tests it.
PairRoutines routines() {
  if constexpr (tile_vectors > most_vectors) {
    if (is_fallback || has_separate_adders()) {
      return {most_rows, strip_width, balance, regroup, stage, multiply_pairs};
    }
  }
  return {};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(pair_routines)
