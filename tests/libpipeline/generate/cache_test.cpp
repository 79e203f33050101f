// The cache: what is shared, what waits, and what is computed again.

#include <algorithm>
#include <random>

#include "libpipeline/generate/batcher.hpp"
#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/process.hpp"

namespace stagewise::test {
namespace {

using generate::Batcher;
using generate::Sequence;
using generate::Step;

Sequence sequence_of(const Ids& prompt, int priority = 0) {
  return {.tokens = prompt,
          .prompt_length = std::ssize(prompt),
          .wanted = std::ssize(prompt),
          .priority = priority};
}

/// Stands in for the stages. It keeps tokens where they keep keys, and so can say what each row
/// saw.
class PretendStage {
 public:
  explicit PretendStage(std::int64_t pages) : pages_(pages) {}

  std::vector<Ids> contexts_of_picks(const Step& step) {
    for (std::size_t row = 0; row < step.places.size(); ++row) {
      const Place& place = step.places[row];
      Page& page = pages_.at(slot_of(place.page));
      page = page.id == place.page ? page : Page{place.page, place.previous};
      REQUIRE_EQ(std::ssize(page.tokens), place.position % page_tokens);
      page.tokens.push_back(static_cast<std::int32_t>(step.tokens[row]));
    }
    return mapped(step.picks, [&](std::int64_t row) {
      Ids seen;
      for (PageId id = step.places[row].page; id != 0; id = pages_[slot_of(id)].previous) {
        const Page& page = pages_[slot_of(id)];
        REQUIRE_EQ(page.id, id);
        seen.insert(seen.begin(), page.tokens.begin(), page.tokens.end());
      }
      seen.resize(step.places[row].position + 1);
      return seen;
    });
  }

 private:
  struct Page {
    PageId id = 0;
    PageId previous = 0;
    Ids tokens;
  };

  std::vector<Page> pages_;
};

/// Gives each pick's sequence a random token, and ends those that fill five pages.
void answer(const Step& step, PretendStage& stage, Batcher& batcher, std::mt19937& random) {
  for (std::size_t pick = 0; const Ids& seen : stage.contexts_of_picks(step)) {
    const auto owner = batcher.sequences().find(step.owners[pick++]);
    if (owner != batcher.sequences().end() && owner->second.wanted == std::ssize(seen)) {
      REQUIRE(owner->second.tokens == seen);
      owner->second.tokens.push_back(static_cast<std::int32_t>(random() % 2));
      ++owner->second.wanted > 5 * page_tokens ? batcher.remove(owner->first) : void();
    }
  }
}

TEST_CASE("whatever the load and the room, each row sees its own sequence, and all of them end") {
  std::uint64_t preemptions = 0;
  for (unsigned seed = 0; seed < 30; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    const std::int64_t pages = 5 + static_cast<std::int64_t>(random() % 12);
    const std::size_t depth = 1 + random() % 3;
    Batcher batcher(pages, static_cast<std::int64_t>(depth));
    PretendStage stage(pages);
    std::deque<Step> in_flight;
    for (std::uint64_t added = 0; added < 20 || !batcher.sequences().empty();) {
      if (added < 20 && random() % 8 == 0) {
        const Ids prompt =
            some_tokens(1 + static_cast<int>(random() % 100), static_cast<int>(random() % 3));
        batcher.add(added++, sequence_of(prompt, static_cast<int>(random() % (1 + seed % 3))));
      }
      if (random() % 300 == 0) {
        batcher.forget_cache();
      }
      for (Step step; in_flight.size() < depth && !(step = batcher.next_step()).tokens.empty();) {
        in_flight.push_back(step);
      }
      REQUIRE((batcher.sequences().empty() || !in_flight.empty()));
      REQUIRE_EQ(batcher.running(),
                 std::ranges::count_if(batcher.sequences(), [](const auto& entry) {
                   return !entry.second.pages.empty();
                 }));
      if (in_flight.empty()) {
        continue;
      }
      const Step step = in_flight.front();
      in_flight.pop_front();
      answer(step, stage, batcher, random);
    }
    CHECK_EQ(batcher.table().used(), 0);
    preemptions += batcher.preemptions();
  }
  CHECK_GT(preemptions, 30);
}

TEST_CASE("a long prompt goes in chunks beside the decoding rows, which steps share out") {
  Batcher batcher(100, 2);
  for (int number = 0; number < 4; ++number) {
    batcher.add(number, sequence_of(some_tokens(3, number)));
  }
  CHECK_EQ(batcher.next_step().picks.size(), 4);
  for (auto& [number, sequence] : batcher.sequences()) {
    sequence.tokens.push_back(7);
    ++sequence.wanted;
  }
  batcher.add(4, sequence_of(some_tokens(1000, 4)));
  const Step first = batcher.next_step();
  CHECK_EQ(first.tokens.size(), 2 + 64);
  CHECK(first.owners == std::vector<std::uint64_t>{0, 1});
  CHECK(batcher.next_step().owners == std::vector<std::uint64_t>{2, 3});
}

TEST_CASE("a higher priority gets a step's rows first, and lower ones keep the step short") {
  Batcher batcher(100, 1);
  batcher.add(0, sequence_of(some_tokens(1000, 0)));
  CHECK_EQ(batcher.next_step().tokens.size(), 256);
  batcher.add(1, sequence_of(some_tokens(256 + 10, 1), 5));
  CHECK(batcher.next_step().members == std::vector<std::uint64_t>{1});
  const Step shared = batcher.next_step();
  CHECK(shared.members == std::vector<std::uint64_t>{1, 0});
  CHECK_EQ(shared.tokens.size(), 64);
  CHECK_EQ(shared.priority, 5);
  CHECK_EQ(batcher.next_step().priority, 0);
}

TEST_CASE("a higher priority takes the pages of the lowest, and of those the latest's") {
  Batcher batcher(3, 1);
  for (int number = 0; const int priority : {-1, -1, 0}) {
    batcher.add(number, sequence_of(some_tokens(9, number), priority));
    ++number;
  }
  CHECK_EQ(batcher.next_step().members.size(), 3);
  batcher.add(3, sequence_of(some_tokens(9, 3), -1));
  batcher.add(4, sequence_of(some_tokens(9, 4), 1));
  CHECK(batcher.next_step().members == std::vector<std::uint64_t>{4});
  CHECK_EQ(batcher.preemptions(), 1);
  CHECK(batcher.sequences().at(1).pages.empty());
  batcher.remove(4);
  CHECK(batcher.next_step().members == std::vector<std::uint64_t>{1});
}

TEST_CASE("a higher priority is not kept out by any number of lower ones that decode") {
  Batcher batcher(200, 1);
  for (int number = 0; number < 128; ++number) {
    batcher.add(number, sequence_of({number}));
  }
  CHECK_EQ(batcher.next_step().members.size(), 128);
  batcher.add(128, sequence_of({1}));
  batcher.add(129, sequence_of({2}, 1));
  CHECK(batcher.next_step().members == std::vector<std::uint64_t>{129});
}

TEST_CASE("priorities change no token, and a generation takes the cache from an earlier one") {
  const TinyFolder tiny({.context = 100'000});
  const LanguageModel model = tiny.load({}, {.stages = 3, .threads = 3});
  const auto start = [&](int priority, int seed) {
    GenerateOptions options = sampled(20);
    options.prompt_logprobs = true;
    options.priority = priority;
    return model.stream(some_tokens(300, seed), options);
  };
  auto mixed = mapped(std::array{0, 1, 2, 3}, [&](int seed) { return start(seed % 3, seed); });
  for (int seed = 0; seed < 4; ++seed) {
    const Generation made = mixed[seed].result();
    const Generation alone = start(0, seed).result();
    CHECK(trace_of(made) == trace_of(alone));
    CHECK(made.prompt_logprobs == alone.prompt_logprobs);
  }

  // Each prompt needs more than half of this cache.
  const std::int64_t page_bytes = tiny.load({.context = 32}).metrics().cache_bytes / 16;
  const LanguageModel tight = tiny.load({.cache_bytes = 100 * page_bytes});
  wait_until("the bulk has been preempted", [&] {
    TokenStream bulk = tight.stream(some_tokens(1700, 1), sampled(0));
    bulk.next();
    CHECK_EQ(tight.generate(some_tokens(1700, 2), {.max_tokens = 1, .priority = 1}).tokens.size(),
             1);
    return tight.metrics().preemptions > 0;
  });
}

TEST_CASE("a shared prefix is computed once, even for prompts that come together") {
  const TinyFolder tiny;
  const LanguageModel model = tiny.load();
  const auto prompt_with = [](int last) {
    Ids prompt = some_tokens(100, 1);
    prompt.push_back(last);
    return prompt;
  };
  auto streams = mapped(std::array{1, 2, 3},
                        [&](int last) { return model.stream(prompt_with(last), sampled(5)); });
  CHECK_EQ(streams[0].result().cached_tokens, 0);
  CHECK_EQ(streams[1].result().cached_tokens, 96);
  CHECK(trace_of(streams[2].result()) ==
        trace_of(tiny.load().generate(prompt_with(3), sampled(5))));
  CHECK_EQ(model.metrics().computed_tokens, 96 + 3 * (5 + 4));
  // The last token of a prompt always runs, for its logits.
  CHECK_EQ(model.generate(some_tokens(96, 1), sampled(1)).cached_tokens, 64);
}

TEST_CASE("a chat's next turn finds the last one's prompt and answer in the cache") {
  const LanguageModel model = TinyFolder().load();
  const Generation first = model.generate(some_tokens(20, 1), sampled(60));
  Ids next = first.prompt_ids;
  std::ranges::copy(ids_of(first), std::back_inserter(next));
  next.push_back(5);
  CHECK_EQ(model.generate(next, sampled(1)).cached_tokens, 64);
  CHECK_EQ(model.metrics().cache_used_bytes, 0);
  CHECK_GT(model.metrics().cache_kept_bytes, 0);
}

TEST_CASE("when memory is short, sequences wait or are computed again, and no token changes") {
  const TinyFolder tiny;
  const LanguageModel ample = tiny.load();
  const std::int64_t page_bytes = ample.metrics().cache_bytes / 128;
  const LanguageModel tight = tiny.load({.cache_bytes = 4 * page_bytes}, {.stages = 2});
  const auto start = [](const LanguageModel& model) {
    return mapped(std::array{1, 2, 3, 4, 5, 6},
                  [&](int seed) { return model.stream(some_tokens(9, seed), sampled(120, seed)); });
  };
  auto expected = start(ample);
  // On a busy machine, each might end before the next has begun.
  wait_until("one has been preempted", [&] {
    for (std::size_t number = 0; TokenStream & stream : start(tight)) {
      CHECK(trace_of(stream.result()) == trace_of(expected[number++].result()));
    }
    return tight.metrics().preemptions > 0;
  });
  CHECK_EQ(tight.metrics().rebuilds, 0);
  CHECK_EQ(tight.metrics().cache_peak_bytes, 4 * page_bytes);

  CHECK_REFUSED(tight.stream(some_tokens(9, 1), sampled(121)),
                "9 tokens and 121 more do not fit in the cache, which holds 128");
  const Generation endless = tight.generate(some_tokens(9, 1), sampled(0));
  CHECK_EQ(endless.tokens.size(), 120);
  CHECK(endless.finish_reason == FinishReason::Length);
  CHECK_REFUSED(tiny.load({.cache_bytes = 100}), "no room for one page");
}

TEST_CASE("cancelling frees the cache at once, and keeps the tokens that there were") {
  const LanguageModel model = TinyFolder({.context = 100'000}).load();
  TokenStream stream = model.stream("Once", sampled(0));
  REQUIRE(stream.next().has_value());
  wait_until("it holds pages", [&] { return model.metrics().cache_used_bytes > 0; });
  stream.cancel();
  CHECK(kind_of_error([&] { stream.result(); }) == ErrorKind::Cancelled);
  CHECK_EQ(model.metrics().cache_used_bytes, 0);

  const auto give_up = [](const Token&) { throw Error("enough"); };
  CHECK_REFUSED(model.generate("Once", sampled(0), give_up), "enough");
  wait_until("it has gone", [&] { return model.metrics().running == 0; });
  CHECK_LT(model.metrics().generated_tokens, 99'000);
}

}  // namespace
}  // namespace stagewise::test
