#include "libpipeline/generate/batcher.hpp"

#include <algorithm>
#include <ranges>

namespace stagewise::generate {
namespace {

/// The rows of prompts in one step: enough for products to run at full speed; and fewer where other
/// sequences of their own or a higher priority wait for the step to give them their next token.
constexpr std::int64_t prompt_rows_alone = 256;
constexpr std::int64_t prompt_rows_in_company = 64;
/// More in one step would make no product faster, and each stream slower.
constexpr std::int64_t most_decoding_rows = 128;

bool has_penalties(const Draw& draw) {
  return draw.repetition_penalty != 1 || draw.presence_penalty != 0 || draw.frequency_penalty != 0;
}

}  // namespace

void Batcher::add(SequenceNumber number, Sequence sequence) {
  Sequence& kept = sequences_.emplace(number, std::move(sequence)).first->second;
  ranked_.emplace(Rank{kept.priority, number}, &kept);
}

void Batcher::remove(SequenceNumber number) {
  Sequence& sequence = sequences_.at(number);
  take_pages_from(sequence);
  ranked_.erase({sequence.priority, number});
  sequences_.erase(number);
}

void Batcher::take_pages_from(Sequence& sequence) {
  running_ -= sequence.pages.empty() ? 0 : 1;
  table_.release(std::exchange(sequence.pages, {}));
  sequence.sent = 0;
}

void Batcher::forget_cache() {
  for (auto& [number, sequence] : sequences_) {
    take_pages_from(sequence);
    if (std::ssize(sequence.tokens) == sequence.prompt_length) {
      sequence.found.reset();
    }
  }
  table_.clear();
}

std::int64_t Batcher::decoding_from(Ranked::const_iterator first) const {
  return std::count_if(first, ranked_.upper_bound({first->first.priority, UINT64_MAX}),
                       [](const auto& entry) { return entry.second->is_decoding(); });
}

Step Batcher::next_step() {
  const std::int64_t all_decoding =
      std::ranges::count_if(sequences_ | std::views::values, &Sequence::is_decoding);
  std::int64_t decoding_rows = std::min(ceil_divide(all_decoding, depth_), most_decoding_rows);
  std::int64_t prompt_rows = prompt_rows_alone;
  // Of the priority at hand and the higher ones.
  std::int64_t decoding = 0;
  bool is_in_company = false;
  bool admits = true;
  Step step;
  for (auto entry = ranked_.cbegin(); entry != ranked_.cend(); ++entry) {
    const Rank& rank = entry->first;
    Sequence& sequence = *entry->second;
    if (entry == ranked_.cbegin() || std::prev(entry)->first.priority != rank.priority) {
      decoding += decoding_from(entry);
      admits = admits && decoding < depth_ * most_decoding_rows;
      if ((decoding > 0 || entry != ranked_.cbegin()) && !std::exchange(is_in_company, true)) {
        const std::int64_t taken = prompt_rows_alone - prompt_rows;
        prompt_rows = std::max<std::int64_t>(prompt_rows_in_company - taken, 0);
      }
    }
    const bool is_waiting = sequence.pages.empty();
    std::int64_t& rows_left = sequence.is_decoding() ? decoding_rows : prompt_rows;
    if (sequence.sent == std::ssize(sequence.tokens) || rows_left == 0 || (is_waiting && !admits)) {
      continue;
    }
    if (!reserve(rank, sequence)) {
      admits = false;  // Or short sequences could keep a long one waiting for good.
      continue;
    }
    const std::int64_t rows = std::min(std::ssize(sequence.tokens) - sequence.sent, rows_left);
    rows_left -= rows;
    add_rows(rank.number, sequence, rows, step);
  }
  return step;
}

bool Batcher::reserve(const Rank& rank, Sequence& sequence) {
  const bool is_waiting = sequence.pages.empty();
  if (is_waiting) {
    // The row before a wanted token must run, even if it is cached.
    sequence.pages = table_.share_prefix(std::span(sequence.tokens).first(sequence.wanted - 1));
    sequence.sent = std::ssize(sequence.pages) * page_tokens;
    running_ += sequence.pages.empty() ? 0 : 1;
  }
  const std::int64_t needed =
      ceil_divide(std::ssize(sequence.tokens), page_tokens) - std::ssize(sequence.pages);
  for (auto later = ranked_.rbegin(); table_.available() < needed && later->first > rank; ++later) {
    preemptions_ += later->second->pages.empty() ? 0 : 1;
    take_pages_from(*later->second);
  }
  if (table_.available() < needed) {
    is_waiting ? take_pages_from(sequence) : void();
    return false;
  }
  running_ += sequence.pages.empty() ? 1 : 0;
  std::generate_n(std::back_inserter(sequence.pages), needed, [this] { return table_.allocate(); });
  sequence.found = sequence.found.value_or(sequence.sent);
  return true;
}

void Batcher::add_rows(SequenceNumber number, Sequence& sequence, std::int64_t rows, Step& step) {
  const std::span<const TokenId> tokens = sequence.tokens;
  step.priority = step.members.empty() ? sequence.priority : step.priority;
  step.members.push_back(number);
  for (; rows > 0; --rows) {
    const std::int64_t position = sequence.sent++;
    const std::int64_t page = position / page_tokens;
    const Place place{position, sequence.pages[page], page > 0 ? sequence.pages[page - 1] : 0};
    if (sequence.sent % page_tokens == 0) {
      // Whoever shares it comes later, in this step or another, and so finds it written.
      table_.publish(place.page, place.previous, tokens.subspan(page * page_tokens));
    }
    if (sequence.sent >= sequence.wanted) {
      Draw draw = sequence.draw;
      draw.position = sequence.sent;
      if (draw.position < std::ssize(tokens)) {
        draw.known = tokens[draw.position];
        draw.alternatives = 0;
      } else if (has_penalties(draw)) {
        draw.prompt = std::ssize(step.history);
        draw.generated = draw.prompt + sequence.prompt_length;
        draw.end = draw.prompt + std::ssize(tokens);
        step.history.insert(step.history.end(), tokens.begin(), tokens.end());
      }
      step.picks.push_back(std::ssize(step.tokens));
      step.draws.push_back(draw);
      step.owners.push_back(number);
    }
    step.tokens.push_back(tokens[position]);
    step.places.push_back(place);
  }
}

}  // namespace stagewise::generate
