#pragma once

#include <span>

#include "libpipeline/backends/cpu/simd/tile.hpp"

/// Products by Winograd's inner product, which trades one of two multiplications for two additions:
///
///     a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2
///
/// Summed over the depth, the last two terms are one correction for each row and one for each
/// column. Zen has adders beside its FMA units, which a usual product leaves idle. With two terms
/// of every three paired, both kinds are equally busy, and the product takes two thirds of the
/// time.
///
/// A sum like a1 + b2 would round away the smaller number, so both factors are first scaled by
/// powers of two to a root mean square near 1.
namespace stagewise::cpu {

/// The depth is summed in slices of at most so many terms. All but the last are whole triples and
/// whole vectors, and so a multiple of `slice_grain`.
inline constexpr std::int64_t deepest_slice = 528;
inline constexpr std::int64_t slice_grain = 48;

/// A slice of a row of the left factor, made ready for pairs. It is an odd number of cache lines,
/// so that neighbours fall in different sets.
struct StagedRow {
  /// What the terms were divided by. It is NaN if they are too large or too small for that.
  float scale;
  float correction;
  alignas(64) std::array<float, deepest_slice + 16> terms;
};

/// Consecutive floats of a row of the left factor.
struct Piece {
  std::int64_t offset;
  std::int64_t count;
};

/// A few staged rows times a slice of some columns. The rest is as in `Tile`.
struct PairTile {
  std::span<const StagedRow> rows;
  std::int64_t depth;
  /// Strips, one after another.
  const float* weights;
  std::int64_t columns;
  /// For each column, like the bias, which may be null here.
  const float* scales;
  const float* corrections;
  const float* bias;
  const float* residual;
  Bounds bounds;
  float* output;
  std::int64_t output_stride;
  /// One line for every three steps through the depth.
  const std::byte* prefetch;
  std::int64_t prefetch_step;
};

/// Float32 panels, as the tile routine reads them.
struct PairPanels {
  float* weights;
  std::int64_t depth;
  std::int64_t columns;
};

struct PairRoutines {
  /// The rows and the columns that a tile sums at once; 0 where pairs would gain nothing.
  std::int64_t rows;
  std::int64_t columns;
  /// Divides each weight by a scale for its column and a factor for its place in the depth, and
  /// gives those. False, with the weights unchanged, if pairs would be less accurate for them than
  /// a usual product.
  bool (*balance)(const PairPanels& panels, float* scales, float* factors);
  /// Makes a slice of `count` terms from `first` on ready, and gives each column's correction. The
  /// slice of each panel is regrouped into strips of `columns`, which a tile then reads in order.
  void (*regroup)(const PairPanels& panels, std::int64_t first, std::int64_t count,
                  float* corrections);
  /// Each row is those pieces from `left + start` on, times the factors.
  void (*stage)(const float* left, std::span<const std::int64_t> starts,
                std::span<const Piece> pieces, const float* factors, StagedRow* rows);
  void (*multiply)(PairTile& tile);
};

PairRoutines pair_routines();

}  // namespace stagewise::cpu
