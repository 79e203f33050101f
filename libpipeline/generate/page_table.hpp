#pragma once

#include <list>
#include <map>
#include <span>

#include "graph/ops/paged_attention.hpp"

/// Which page holds what. The stages hold the contents, and learn of this only through the steps.
namespace stagewise::generate {

using TokenId = std::int32_t;

/// Hands out pages, counts their users, and keeps full ones for later sequences that begin alike.
///
/// A slot may be given out again while a step that reads its old page is still under way, since
/// steps pass each stage in order, and a stage refuses a page that is no longer there.
class PageTable {
 public:
  explicit PageTable(std::int64_t capacity) : capacity_(capacity) {}

  /// Those that some sequence holds, and those that are kept only in case one wants them.
  std::int64_t used() const { return std::ssize(slots_) - std::ssize(empty_) - kept(); }
  std::int64_t kept() const { return std::ssize(idle_); }
  std::int64_t available() const { return capacity_ - used(); }

  /// The published pages with which `tokens` begin. The caller now holds them.
  std::vector<PageId> share_prefix(std::span<const TokenId> tokens);
  /// Some page must be `available`. If need be, the one that has been idle longest makes way.
  PageId allocate();
  /// Offers a page that has been filled with `tokens`, after the page `previous`.
  void publish(PageId page, PageId previous, std::span<const TokenId> tokens);
  /// Takes back a sequence's pages. Its last ones are then the first to make way.
  void release(std::span<const PageId> pages);
  /// Forgets all contents. No page may be held.
  void clear();

 private:
  /// An id stands for one content, so this key stands for the whole prefix.
  using Key = std::pair<PageId, std::array<TokenId, page_tokens>>;
  using Published = std::map<Key, PageId>;

  struct Slot {
    std::int64_t users = 0;
    std::optional<Published::iterator> entry;
    /// Valid while it is published and has no users.
    std::list<std::int64_t>::iterator idle_place;
  };

  static Key key_of(PageId previous, std::span<const TokenId> tokens);

  std::int64_t capacity_;
  std::int64_t allocations_ = 0;
  /// Only those that have been used, since stages take memory by the slot.
  std::vector<Slot> slots_;
  std::vector<std::int64_t> empty_;
  std::list<std::int64_t> idle_;
  Published published_;
};

}  // namespace stagewise::generate
