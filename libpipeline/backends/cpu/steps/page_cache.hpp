#pragma once

#include <mutex>

#include "graph/ops/paged_attention.hpp"

/// The keys and the values that one layer of attention keeps from step to step.
namespace stagewise::cpu {

/// Thrown for a step that needs a page which is not there, as after a stage has moved to another
/// machine. The program then skips its outputs, and whoever sent the step sends the tokens again.
struct CacheMiss : std::exception {};

/// It takes memory as its slots are first used. Whoever uses it holds its `mutex`.
class PageCache {
 public:
  /// Consecutive rows of a step that are consecutive tokens of one sequence.
  struct Segment {
    std::int64_t first_row;
    std::int64_t rows;
    /// By their places in the sequence, up to the last row's. Those before any row's window are
    /// null.
    std::vector<std::byte*> pages;
  };

  explicit PageCache(const PagedAttention& sizes) : sizes_(sizes) {}

  /// Finds each row's pages, and counts its token as cached: the caller must now write it. After
  /// an exception none of the new tokens counts.
  std::vector<Segment> admit(std::span<const Place> places);

  std::mutex mutex;

 private:
  struct Page {
    PageId id = 0;
    PageId previous = 0;
    std::int64_t tokens = 0;
  };

  void add_token(const Place& place);
  Segment find_pages(std::span<const Place> places, std::int64_t first, std::int64_t end) const;
  std::byte* memory_of(PageId page) const;

  PagedAttention sizes_;
  /// By slot, as far as they have been used.
  std::vector<Page> pages_;
  std::vector<std::shared_ptr<std::byte>> blocks_;
};

}  // namespace stagewise::cpu
