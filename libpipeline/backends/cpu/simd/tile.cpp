#include "libpipeline/backends/cpu/simd/tile.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/tile.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

// The scalar fallback takes the wide shape too, so that every machine tests it.
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 && HWY_TARGET <= HWY_SSSE3
constexpr std::int64_t tile_vectors = 2;
#else
constexpr std::int64_t tile_vectors = 4;
#endif
constexpr std::int64_t panel_width = tile_vectors * lanes;

template <std::size_t Rows, std::size_t Vectors>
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
    std::array<Vector, Vectors> line;
    STAGEWISE_UNROLLED
    for (std::size_t v = 0; v < Vectors; ++v) {
      line[v] = load(weights + v * lanes);
    }
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      const Vector factor = splat(rows[r][at]);
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        accumulate(sums[r][v], factor, line[v]);
      }
    }
  }

  HWY_INLINE void add_residual(const float* residual, std::int64_t stride) {
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r, residual += stride) {
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = hn::Add(sums[r][v], load(residual + v * lanes));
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
        store(clamp(sums[r][v], low, high), output + v * lanes);
      }
    }
  }

  std::array<std::array<Vector, Vectors>, Rows> sums;
};

/// Finishes a panel whose last vector reaches past the output's columns.
HWY_NOINLINE void finish_ragged(const Tile& tile, std::int64_t column, const float* sums) {
  for (std::int64_t r = 0; r < tile.row_count; ++r) {
    for (std::int64_t at = column; at < tile.columns; at += lanes) {
      const std::int64_t offset = r * tile.output_stride + at;
      const std::int64_t rest = tile.columns - at;
      Vector sum = load(sums + r * panel_width + at - column);
      sum = tile.residual != nullptr ? hn::Add(sum, load_some(tile.residual + offset, rest)) : sum;
      store_some(clamp(sum, splat(tile.bounds.low), splat(tile.bounds.high)), tile.output + offset,
                 rest);
    }
  }
}

template <std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE void multiply_panel(Tile& tile, std::int64_t column) {
  constexpr std::int64_t width = Vectors * lanes;
  const std::int64_t length = tile.segment_length;
  const float* weights = tile.panels + column * length * std::ssize(tile.segments);
  const std::byte* prefetch = tile.prefetch;
  std::array<const float*, Rows> rows;
  STAGEWISE_UNROLLED
  for (std::size_t r = 0; r < Rows; ++r) {
    rows[r] = tile.rows[r];
  }

  Sums<Rows, Vectors> sums;
  sums.start(tile.bias + column);
  for (const std::int64_t segment : tile.segments) {
    const std::int64_t end = segment + length;
    std::int64_t at = segment;
    for (; at + prefetch_period <= end; at += prefetch_period) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
      STAGEWISE_UNROLLED
      for (std::int64_t step = 0; step < prefetch_period; ++step, weights += width) {
        sums.add(rows, at + step, weights);
      }
    }
    for (; at < end; ++at, weights += width) {
      sums.add(rows, at, weights);
    }
  }
  tile.prefetch = prefetch;

  if (HWY_LIKELY(column + width <= tile.columns)) {
    if (tile.residual != nullptr) {
      sums.add_residual(tile.residual + column, tile.output_stride);
    }
    sums.finish(tile.bounds, tile.output + column, tile.output_stride);
  } else {
    std::array<float, Rows * panel_width> buffer;
    sums.finish({}, buffer.data(), panel_width);
    finish_ragged(tile, column, buffer.data());
  }
}

template <std::size_t... Shape>
constexpr auto panel_table(std::index_sequence<Shape...> /*shapes*/) {
  return std::array{multiply_panel<Shape / tile_vectors + 1, Shape % tile_vectors + 1>...};
}

void multiply(Tile& tile) {
  static constexpr auto by_shape =
      panel_table(std::make_index_sequence<tile_rows * tile_vectors>());
  for (std::int64_t column = 0; column < tile.columns; column += panel_width) {
    const std::int64_t vectors =
        std::min((tile.columns - column + lanes - 1) / lanes, tile_vectors);
    by_shape[(tile.row_count - 1) * tile_vectors + vectors - 1](tile, column);
  }
}

TileRoutines routines() {
  return {lanes, panel_width, multiply};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagewise::cpu {

HWY_EXPORT(routines);

TileRoutines tile_routines() {
  return HWY_DYNAMIC_DISPATCH(routines)();
}

}  // namespace stagewise::cpu
#endif
