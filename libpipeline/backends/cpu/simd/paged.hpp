#pragma once

#include <array>
#include <span>

#include "graph/ops/paged_attention.hpp"

/// The innermost routines of attention over a paged cache.
///
/// One head's part of a page has its keys as [head size][tokens], and then its values as
/// [tokens][value width]. Every sum runs along one lane in a fixed order, so a query's result does
/// not depend on which others share its tile.
namespace stagewise::cpu {

/// Attention is taken over fixed spans of positions, whose results are then merged in order. So
/// threads can share a long context without changing a bit.
inline constexpr std::int64_t span_tokens = 8 * page_tokens;

/// A few queries of one sequence that share a head of keys and values.
struct QueryTile {
  static constexpr std::int64_t most = 6;

  struct Query {
    /// Scaled so that its scores are exponents of 2.
    const float* vector;
    /// It sees the positions from `first` up to `end`.
    std::int64_t first;
    std::int64_t end;
  };

  const PagedAttention& sizes;
  /// The sequence's pages, and where the head's part starts in each.
  std::span<std::byte* const> pages;
  std::int64_t offset;
  /// In the order of their positions.
  std::array<Query, most> queries{};
  std::int64_t count = 0;
};

/// A query's result over some positions is its weighted sum of values, followed by the largest
/// score and the sum of the weights, in this many more floats.
inline constexpr std::int64_t partial_extra = 16;

struct PagedRoutines {
  /// Gives the queries' results over that span, one after another.
  void (*attend)(const QueryTile& tile, std::int64_t span, float* partials);
  /// Adds a later result to `total`, which starts as zeros.
  void (*merge)(const float* partial, std::int64_t width, float* total);
  /// `factor` times a head that is rotated by the angles, which start with its position's.
  void (*rotate)(const PagedAttention& sizes, const float* head, const float* cosines,
                 const float* sines, float factor, float* rotated);
  /// Puts a token's key and value into one head's part of a page.
  void (*put)(const PagedAttention& sizes, const float* key, const float* value, std::int64_t token,
              std::byte* part);
};

PagedRoutines paged_routines();

}  // namespace stagewise::cpu
