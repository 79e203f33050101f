// The tile routine for any dot product, compiled once for each instruction set.

#if defined(STAGEWISE_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGEWISE_TILE_INL
#undef STAGEWISE_TILE_INL
#else
#define STAGEWISE_TILE_INL
#endif

#include <utility>

#include "libpipeline/backends/cpu/simd/tile.hpp"
#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {

// The scalar fallback takes the wide shape too, so that every machine tests it.
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 && HWY_TARGET <= HWY_SSSE3
inline constexpr std::int64_t tile_vectors = 2;
#else
inline constexpr std::int64_t tile_vectors = 4;
#endif
inline constexpr std::int64_t panel_width = tile_vectors * lanes;

inline constexpr bool is_fallback = HWY_TARGET == HWY_SCALAR;

/// A dot says what one word of weights adds to a sum. It may take several passes, each of which
/// meets the next word of the left factor.
struct FloatDot {
  static constexpr std::int64_t weights_per_word = 1;
  static constexpr std::int64_t passes = 1;
  static constexpr bool has_subtotals = true;

  static HWY_INLINE Vector left_at(const float* word) { return load_factor(word); }
  static HWY_INLINE Vector weights_for(std::int64_t /*pass*/, Vector weights) { return weights; }
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
    accumulate_by(sum, left, weights);
  }
  static HWY_INLINE Vector add(Vector one, Vector other) { return hn::Add(one, other); }
  static HWY_INLINE Vector limit(Vector sum, Vector low, Vector high) {
    return clamp(sum, low, high);
  }
};

/// A sum of more terms than the first is made of subtotals of the second. At a depth of 1,000 that
/// more than halves its rounding error, which a vocoder amplifies a hundredfold, and costs about
/// 1%.
inline constexpr std::int64_t deepest_plain_sum = 512;
inline constexpr std::int64_t subtotal_depth = 128;
inline constexpr std::array<float, panel_width> no_bias{};

template <typename Dot, std::size_t Rows, std::size_t Vectors>
struct Sums {
  HWY_INLINE void start(const float* bias) {
    STAGEWISE_UNROLLED
    for (std::size_t v = 0; v < Vectors; ++v) {
      STAGEWISE_UNROLLED
      for (std::size_t r = 0; r < Rows; ++r) {
        sums[r][v] = load(bias + v * lanes);
      }
    }
  }

  HWY_INLINE void add(const std::array<const float*, Rows>& rows, std::int64_t at,
                      const float* weights) {
    STAGEWISE_UNROLLED
    for (std::int64_t pass = 0; pass < Dot::passes; ++pass) {
#if HWY_ARCH_ARM_A64
      // Each pass loads the weights anew, since no registers are left to keep them in.
      if (pass > 0) {
        asm volatile("" : "+r"(weights));
      }
#endif
      std::array<Vector, Vectors> line;
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        line[v] = Dot::weights_for(pass, load(weights + v * lanes));
      }
      STAGEWISE_UNROLLED
      for (std::size_t r = 0; r < Rows; ++r) {
        const Vector factor = Dot::left_at(rows[r] + at + pass);
        STAGEWISE_UNROLLED
        for (std::size_t v = 0; v < Vectors; ++v) {
          Dot::multiply_add(sums[r][v], factor, line[v]);
        }
      }
    }
  }

  HWY_INLINE void add_residual(const float* residual, std::int64_t stride) {
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r, residual += stride) {
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = Dot::add(sums[r][v], load(residual + v * lanes));
      }
    }
  }

  HWY_INLINE void set_aside(float* total) const {
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        store(sums[r][v], total + (r * Vectors + v) * lanes);
      }
    }
  }

  HWY_INLINE void finish(Bounds bounds, float* output, std::int64_t stride) const {
    const Vector low = splat(bounds.low);
    const Vector high = splat(bounds.high);
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r, output += stride) {
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        store(Dot::limit(sums[r][v], low, high), output + v * lanes);
      }
    }
  }

  std::array<std::array<Vector, Vectors>, Rows> sums;
};

/// Finishes a panel whose last vector reaches past the output's columns.
template <typename Dot>
HWY_NOINLINE void finish_ragged(const Tile& tile, std::int64_t column, const float* sums) {
  for (std::int64_t r = 0; r < tile.row_count; ++r) {
    for (std::int64_t at = column; at < tile.columns; at += lanes) {
      const std::int64_t offset = r * tile.output_stride + at;
      const std::int64_t rest = tile.columns - at;
      Vector sum = load(sums + r * panel_width + at - column);
      sum = tile.residual != nullptr ? Dot::add(sum, load_some(tile.residual + offset, rest)) : sum;
      store_some(Dot::limit(sum, splat(tile.bounds.low), splat(tile.bounds.high)),
                 tile.output + offset, rest);
    }
  }
}

/// One tile's way down a panel.
template <typename Dot, std::size_t Rows, std::size_t Vectors>
struct Descent {
  static constexpr std::int64_t width = Vectors * lanes;

  /// For `count` words of weights, and the left factor's from `at` on.
  HWY_INLINE void add_terms(std::int64_t at, std::int64_t count) {
    constexpr std::int64_t stride = prefetch_period * Dot::passes;
    const std::int64_t end = at + count * Dot::passes;
    for (; at + stride <= end; at += stride) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
      STAGEWISE_UNROLLED
      for (std::int64_t step = 0; step < stride; step += Dot::passes, weights += width) {
        sums.add(rows, at + step, weights);
      }
    }
    for (; at < end; at += Dot::passes, weights += width) {
      sums.add(rows, at, weights);
    }
  }

  HWY_INLINE void sum_plainly(const float* bias) {
    const std::int64_t length = tile.segment_length;
    sums.start(bias);
    for (const std::int64_t segment : tile.segments) {
      add_terms(segment, length);
    }
  }

  /// A subtotal is a piece of one segment, or as many whole ones as fit.
  HWY_INLINE void sum_in_subtotals(const float* bias) {
    HWY_ALIGN std::array<float, Rows * width> total;
    if constexpr (is_fallback) {
      total = {};  // GCC 14 would warn of a read that never happens.
    }
    const std::int64_t length = tile.segment_length;
    auto segment = tile.segments.begin();
    const auto end = tile.segments.end();
    std::int64_t done = 0;  // Of the segment.
    for (bool is_first = true;; is_first = false) {
      sums.start(is_first ? bias : no_bias.data());
      std::int64_t room = subtotal_depth;
      do {
        const std::int64_t count = std::min(length - done, subtotal_depth);
        add_terms(*segment + done, count);
        room -= count;
        done = done + count < length ? done + count : 0;
        segment += done == 0 ? 1 : 0;
      } while (segment != end && room >= length);
      if (!is_first) {
        sums.add_residual(total.data(), width);
      }
      if (segment == end) {
        return;
      }
      sums.set_aside(total.data());
    }
  }

  const Tile& tile;
  const std::array<const float*, Rows>& rows;
  Sums<Dot, Rows, Vectors>& sums;
  const float* weights;
  const std::byte* prefetch;
};

template <std::size_t Rows, std::int64_t Width>
HWY_INLINE void prefetch_rows(const float* first, std::int64_t stride) {
  STAGEWISE_UNROLLED
  for (std::size_t r = 0; r < Rows; ++r, first += stride) {
    STAGEWISE_UNROLLED
    for (std::int64_t at = 0; at < Width; at += 16) {
      __builtin_prefetch(first + at, 0, 2);
    }
  }
}

/// The panels from column `first` to `last`, which all have that many vectors.
template <typename Dot, std::size_t Rows, std::size_t Vectors, bool IsDeep>
HWY_NOINLINE void multiply_panels(Tile& tile, std::int64_t first, std::int64_t last) {
  constexpr std::int64_t width = Vectors * lanes;
  std::array<const float*, Rows> rows;
  STAGEWISE_UNROLLED
  for (std::size_t r = 0; r < Rows; ++r) {
    rows[r] = tile.rows[r];
  }

  Sums<Dot, Rows, Vectors> sums;
  const float* const weights =
      tile.panels + first * tile.segment_length * std::ssize(tile.segments);
  Descent<Dot, Rows, Vectors> descent{tile, rows, sums, weights, tile.prefetch};
  for (std::int64_t column = first; column < last; column += width) {
    // What the tile below will need at its end.
    const std::int64_t below = column + Rows * tile.output_stride;
    prefetch_rows<Rows, width>(tile.output + below, tile.output_stride);
    if (tile.residual != nullptr) {
      prefetch_rows<Rows, width>(tile.residual + below, tile.output_stride);
    }
    if constexpr (IsDeep) {
      descent.sum_in_subtotals(tile.bias + column);
    } else {
      descent.sum_plainly(tile.bias + column);
    }
    if (HWY_UNLIKELY(column + width > last)) {
      std::array<float, Rows * panel_width> buffer;
      sums.finish({}, buffer.data(), panel_width);
      finish_ragged<Dot>(tile, column, buffer.data());
      break;
    }
    if (tile.residual != nullptr) {
      sums.add_residual(tile.residual + column, tile.output_stride);
    }
    sums.finish(tile.bounds, tile.output + column, tile.output_stride);
  }
  tile.prefetch = descent.prefetch;
}

template <typename Dot, bool IsDeep, std::size_t... Shape>
constexpr auto panel_table(std::index_sequence<Shape...> /*shapes*/) {
  return std::array{
      multiply_panels<Dot, Shape / tile_vectors + 1, Shape % tile_vectors + 1, IsDeep>...};
}

template <typename Dot>
void multiply(Tile& tile) {
  static constexpr auto shapes = std::make_index_sequence<tile_rows * tile_vectors>();
  static constexpr auto shallow = panel_table<Dot, false>(shapes);
  static constexpr auto deep = panel_table<Dot, Dot::has_subtotals>(shapes);
  const auto& by_shape =
      tile.segment_length * std::ssize(tile.segments) > deepest_plain_sum ? deep : shallow;
  const auto* const by_vectors = &by_shape[(tile.row_count - 1) * tile_vectors];
  const std::int64_t whole = tile.columns / panel_width * panel_width;
  if (whole > 0) {
    by_vectors[tile_vectors - 1](tile, 0, whole);
  }
  if (whole < tile.columns) {
    by_vectors[(tile.columns - whole - 1) / lanes](tile, whole, tile.columns);
  }
}

template <typename Dot>
TileRoutines routines_of() {
  return {lanes, panel_width, Dot::weights_per_word, Dot::weights_per_word / Dot::passes,
          multiply<Dot>};
}

}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
