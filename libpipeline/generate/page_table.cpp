#include "libpipeline/generate/page_table.hpp"

#include <algorithm>
#include <ranges>

namespace stagewise::generate {

PageTable::Key PageTable::key_of(PageId previous, std::span<const TokenId> tokens) {
  Key key{previous, {}};
  std::copy_n(tokens.begin(), page_tokens, key.second.begin());
  return key;
}

std::vector<PageId> PageTable::share_prefix(std::span<const TokenId> tokens) {
  std::vector<PageId> pages;
  for (; std::ssize(tokens) >= page_tokens; tokens = tokens.subspan(page_tokens)) {
    const auto found = published_.find(key_of(pages.empty() ? 0 : pages.back(), tokens));
    if (found == published_.end()) {
      break;
    }
    pages.push_back(found->second);
    if (Slot& slot = slots_[slot_of(found->second)]; slot.users++ == 0) {
      idle_.erase(slot.idle_place);
    }
  }
  return pages;
}

PageId PageTable::allocate() {
  std::int64_t number = std::ssize(slots_);
  if (!empty_.empty()) {
    number = empty_.back();
    empty_.pop_back();
  } else if (number < capacity_) {
    slots_.emplace_back();
  } else {
    number = idle_.front();
    idle_.pop_front();
    published_.erase(slots_[number].entry.value());
  }
  slots_[number] = {.users = 1};
  return ++allocations_ * most_pages + number;
}

void PageTable::publish(PageId page, PageId previous, std::span<const TokenId> tokens) {
  if (const auto [entry, is_new] = published_.emplace(key_of(previous, tokens), page); is_new) {
    slots_[slot_of(page)].entry = entry;
  }
}

void PageTable::release(std::span<const PageId> pages) {
  for (const PageId page : std::views::reverse(pages)) {
    Slot& slot = slots_[slot_of(page)];
    if (--slot.users > 0) {
      continue;
    }
    if (slot.entry) {
      slot.idle_place = idle_.insert(idle_.end(), slot_of(page));
    } else {
      empty_.push_back(slot_of(page));
    }
  }
}

void PageTable::clear() {
  slots_.clear();
  empty_.clear();
  idle_.clear();
  published_.clear();
}

}  // namespace stagewise::generate
