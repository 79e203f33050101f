#pragma once

#include "actors/request/priority.hpp"
#include "graph/ops/next_token.hpp"
#include "libpipeline/generate/page_table.hpp"

/// Continuous batching, without threads: which tokens go into the next step, and in which pages.
namespace stagewise::generate {

/// Sequences are numbered as they arrive, and of one priority an earlier one goes first.
using SequenceNumber = std::uint64_t;

/// Its tokens are all that must last. Its pages can be computed again from them.
struct Sequence {
  /// Whether its prompt is behind it, so that each of its steps has one row.
  bool is_decoding() const { return !pages.empty() && sent + 1 >= std::ssize(tokens); }

  std::vector<TokenId> tokens;
  std::int64_t prompt_length = 0;
  Draw draw;
  /// The position of the first token that has yet to be drawn or scored.
  std::int64_t wanted = 0;
  /// Empty while it waits for room.
  std::vector<PageId> pages;
  /// How many of its tokens are in the cache, or in steps on their way there.
  std::int64_t sent = 0;
  /// How many it found in the cache for its prompt.
  std::optional<std::int64_t> found;
  int priority = 0;
};

struct Step {
  std::vector<std::int64_t> tokens;
  std::vector<Place> places;
  /// The rows after which a token is wanted; and for each its draw, and whose it is.
  std::vector<std::int64_t> picks;
  std::vector<Draw> draws;
  std::vector<SequenceNumber> owners;
  std::vector<std::int64_t> history;
  /// All that have rows in it.
  std::vector<SequenceNumber> members;
  /// The highest among theirs.
  int priority = 0;
};

class Batcher {
 public:
  /// `depth` steps are under way at once, among which the decoding sequences are shared out.
  Batcher(std::int64_t pages, std::int64_t depth) : table_(pages), depth_(depth) {}

  const PageTable& table() const { return table_; }
  /// How often a sequence has had to give up its pages for one that goes before it.
  std::uint64_t preemptions() const { return preemptions_; }
  /// How many sequences have pages.
  std::size_t running() const { return running_; }
  std::map<SequenceNumber, Sequence>& sequences() { return sequences_; }

  /// A sequence must never grow past what the cache can hold.
  void add(SequenceNumber number, Sequence sequence);
  void remove(SequenceNumber number);

  /// It has no rows if all sequences wait, for a token or for room.
  Step next_step();
  /// For when the stages have lost pages: all sequences are sent again from their start.
  void forget_cache();

 private:
  using Ranked = std::map<Rank, Sequence*>;

  /// How many are decoding, from `first` to the last of its priority.
  std::int64_t decoding_from(Ranked::const_iterator first) const;
  /// Gets it pages for all its tokens, if need be from sequences that go after it.
  bool reserve(const Rank& rank, Sequence& sequence);
  void take_pages_from(Sequence& sequence);
  void add_rows(SequenceNumber number, Sequence& sequence, std::int64_t rows, Step& step);

  PageTable table_;
  std::int64_t depth_;
  std::uint64_t preemptions_ = 0;
  std::size_t running_ = 0;
  std::map<SequenceNumber, Sequence> sequences_;
  /// The same, in the order in which they get pages and rows.
  Ranked ranked_;
};

}  // namespace stagewise::generate
