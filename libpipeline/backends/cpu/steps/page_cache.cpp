#include "libpipeline/backends/cpu/steps/page_cache.hpp"

#include "graph/tensor/memory.hpp"

namespace stagewise::cpu {
namespace {

constexpr std::int64_t pages_a_block = 16;

}  // namespace

std::vector<PageCache::Segment> PageCache::admit(std::span<const Place> places) try {
  std::vector<Segment> segments;
  for (std::int64_t first = 0, row = 0; row < std::ssize(places);) {
    add_token(places[row++]);
    if (row == std::ssize(places) || !places[row].follows(places[row - 1])) {
      segments.push_back(find_pages(places, std::exchange(first, row), row));
    }
  }
  return segments;
} catch (...) {
  for (const Place& place : places) {
    if (slot_of(place.page) < std::ssize(pages_)) {
      pages_[slot_of(place.page)] = {};
    }
  }
  throw;
}

void PageCache::add_token(const Place& place) {
  sizes_.check(place);
  const std::int64_t slot = slot_of(place.page);
  if (slot >= std::ssize(pages_)) {
    pages_.resize(slot + 1);
    blocks_.resize(slot / pages_a_block + 1);
  }
  if (std::shared_ptr<std::byte>& block = blocks_[slot / pages_a_block]; !block) {
    block = allocate_bytes(pages_a_block * sizes_.shared_heads * sizes_.page_bytes());
  }
  Page& page = pages_[slot];
  const std::int64_t token = place.position % page_tokens;
  if (page.id != place.page) {
    page = {place.page, place.previous};
  }
  if (page.tokens < token) {
    throw CacheMiss();
  }
  page.tokens = std::max(page.tokens, token + 1);
}

PageCache::Segment PageCache::find_pages(std::span<const Place> places, std::int64_t first,
                                         std::int64_t end) const {
  const Place& last = places[end - 1];
  const std::int64_t count = last.position / page_tokens + 1;
  if (count > sizes_.pages) {
    fail("a sequence has {} pages, but the cache only {}", count, sizes_.pages);
  }
  Segment segment{first, end - first, std::vector<std::byte*>(count)};
  PageId id = last.page;
  for (std::int64_t number = count - 1;
       number >= sizes_.first_seen(places[first].position) / page_tokens; --number) {
    const Page page = slot_of(id) < std::ssize(pages_) ? pages_[slot_of(id)] : Page();
    if (page.id != id || (number < count - 1 && page.tokens < page_tokens)) {
      throw CacheMiss();
    }
    segment.pages[number] = memory_of(std::exchange(id, page.previous));
  }
  return segment;
}

std::byte* PageCache::memory_of(PageId page) const {
  return blocks_[slot_of(page) / pages_a_block].get() +
         slot_of(page) % pages_a_block * sizes_.shared_heads * sizes_.page_bytes();
}

}  // namespace stagewise::cpu
