#pragma once

#include "graph/ops/operator.hpp"

/// Causal attention for one step of text generation, over keys and values that stay in the stage.
///
/// The inputs are the queries [1, rows, heads * size], the keys and the values likewise, the rows'
/// `Place`s, and perhaps the cosines and the sines that rotate queries and keys. Without keys, the
/// first input has all three side by side. The attributes are GroupQueryAttention's, with the
/// cache's `pages` and its `cache_type`.
namespace stagewise {

inline constexpr std::string_view own_domain = "stagewise";
inline constexpr std::string_view paged_attention_type = "stagewise.PagedAttention";

inline constexpr std::int64_t page_tokens = 32;

/// Names a page's slot in every cache and also its contents, since no id is given out twice. A
/// stage can therefore tell whether it holds what a step expects. 0 stands for no page.
using PageId = std::int64_t;
inline constexpr std::int64_t most_pages = std::int64_t{1} << 22;

constexpr std::int64_t slot_of(PageId page) {
  return page & (most_pages - 1);
}

/// Where a row's token stands. Each cached page remembers the one before it, so a step is as small
/// after a long context as after a short one.
struct Place {
  /// Whether this is the next token of the same sequence.
  bool follows(const Place& before) const {
    return position == before.position + 1 &&
           (position % page_tokens == 0 ? previous : page) == before.page;
  }

  std::int64_t position = 0;
  PageId page = 0;
  PageId previous = 0;
};
inline constexpr std::int64_t place_words = sizeof(Place) / sizeof(std::int64_t);

/// What an operation's attributes and its inputs' shapes say.
struct PagedAttention {
  enum Input : std::uint8_t { Queries, Keys, Values, Places, Cosines, Sines };

  /// Throws unless they fit each other. The widths of the inputs must be known.
  explicit PagedAttention(const Call& call);

  /// The first position that a token attends to.
  std::int64_t first_seen(std::int64_t position) const {
    return window > 0 ? std::max<std::int64_t>(position + 1 - window, 0) : 0;
  }
  /// Throws for a position that has no angles.
  void check(const Place& place) const;

  /// Values are padded to whole vectors.
  std::int64_t value_width() const { return round_up(head_size, 16); }
  /// Of one head's keys and values.
  std::int64_t page_bytes() const {
    return page_tokens * (head_size + value_width()) * size_of(cache_type);
  }
  std::int64_t cache_bytes() const { return pages * shared_heads * page_bytes(); }

  std::int64_t heads;
  /// Those of the keys and the values.
  std::int64_t shared_heads;
  std::int64_t head_size = 0;
  float scale;
  float softcap;
  /// How many tokens a token sees, counting itself; 0 or less for all.
  std::int64_t window;
  /// How many pairs of each head are rotated, and for how many positions there are angles.
  std::int64_t pairs = 0;
  std::int64_t positions = std::numeric_limits<std::int32_t>::max();
  bool is_interleaved;
  std::int64_t pages;
  ElementType cache_type;
};

}  // namespace stagewise
