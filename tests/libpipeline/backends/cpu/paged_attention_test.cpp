#include "graph/ops/paged_attention.hpp"

#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "tests/libpipeline/backends/cpu/tuned.hpp"
#include "tests/support/threads.hpp"

namespace stagewise::test {
namespace {

/// The places of the positions from `first` up to `end`, in pages from `first_slot` on.
Integers places_of(std::int64_t first, std::int64_t end, std::int64_t first_slot = 0) {
  Integers words;
  for (std::int64_t position = first; position < end; ++position) {
    const PageId page = most_pages + first_slot + position / page_tokens;
    words.insert(words.end(), {position, page, position < page_tokens ? 0 : page - 1});
  }
  return words;
}

struct PagedCase {
  std::int64_t heads = 4;
  std::int64_t shared_heads = 2;
  std::int64_t size = 16;
  std::int64_t pairs = 8;
  bool is_packed = true;
  Attributes attributes;

  Sketch on(const Integers& places) const {
    const std::int64_t rows = std::ssize(places) / place_words;
    Sketch model;
    const auto heads_of = [&](const std::string& name, std::int64_t count) {
      return model.input(name, random_floats({1, rows, count * size}, name.size()),
                         Shape{1, free_size, count * size});
    };
    std::vector<OperandIndex> inputs{
        heads_of("q", is_packed ? heads + 2 * shared_heads : heads),
        is_packed ? OperandIndex() : heads_of("keys", shared_heads),
        is_packed ? OperandIndex() : heads_of("values", shared_heads),
        model.input("places", Tensor::of({1, rows, place_words}, places),
                    Shape{1, free_size, place_words})};
    if (pairs > 0) {
      inputs.insert(inputs.end(), {model.weights({300, pairs}), model.weights({300, pairs})});
    }
    Attributes all = attributes;
    all.set("num_heads", heads);
    all.set("kv_num_heads", shared_heads);
    all.set("pages", std::int64_t{20});
    model.output(model.named("y", std::string(paged_attention_type), inputs, all));
    return model;
  }
};

TEST_CASE("paged attention is right for any heads, windows and angles") {
  Integers places = places_of(0, 270);
  for (const Integers& other : {places_of(0, 1, 10), places_of(0, 33, 11)}) {
    places.insert(places.end(), other.begin(), other.end());
  }
  for (const PagedCase& one : std::initializer_list<PagedCase>{
           {},
           {.heads = 7, .shared_heads = 1, .size = 10, .pairs = 3, .is_packed = false},
           {.heads = 1, .shared_heads = 1, .size = 80, .pairs = 0, .attributes = {{"scale", 2.F}}},
           {.attributes = {{"local_window_size", 5}, {"rotary_interleaved", 1}}},
           {.attributes = {{"local_window_size", 70}, {"softcap", 0.5F}}}}) {
    check_tuned(one.on(places), {.relative = 1e-5, .scaled = 1e-5, .absolute = 1e-7});
  }
  // A key that lies between two float16s may round either way, so here none is computed.
  check_tuned(PagedCase{.pairs = 0, .attributes = {{"cache_type", "float16"}}}.on(places));
}

TEST_CASE("a step that needs a page which is not there is skipped, and harms no other") {
  const auto program = make_cpu_backend()->compile(PagedCase().on(places_of(0, 1)).simplified(),
                                                   {PortUse::Result}, {});
  const auto runs = [&](const Integers& places) {
    const Tensors inputs = PagedCase().on(places).request;
    return std::holds_alternative<Tensor>(
        program->run({inputs.at("q"), inputs.at("places")}, Threads(1))[0]);
  };
  CHECK_FALSE(runs(places_of(5, 6)));
  CHECK_FALSE(runs(places_of(32, 33)));
  CHECK(runs(places_of(0, 40)));
  CHECK_FALSE(runs(places_of(5, 6, 7)));
  CHECK(runs(places_of(38, 42)));  // As a replay would.
  CHECK(runs({0, 2 * most_pages, 0}));
  CHECK_FALSE(runs(places_of(42, 43)));  // Its first page's slot has other contents now.
  CHECK_REFUSED(runs({0, most_pages + 20, 0}), "not among the cache's 20");
  CHECK_REFUSED(runs({300, most_pages, 0}), "position 300, but the model has 300");
}

}  // namespace
}  // namespace stagewise::test
