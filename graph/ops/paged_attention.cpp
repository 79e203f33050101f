// The rules of PagedAttention. Its plain evaluation has no cache, so it takes whole sequences only.

#include "graph/ops/paged_attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops/reals.hpp"
#include "graph/tensor/small_float.hpp"

namespace stagewise {
namespace {

Types paged_attention_types(const Call& call) {
  call.require_kind(PagedAttention::Queries, NumberKind::Floating);
  for (const auto input : {PagedAttention::Keys, PagedAttention::Values, PagedAttention::Cosines,
                           PagedAttention::Sines}) {
    if (call.has(input) && call.type(input) != call.type(PagedAttention::Queries)) {
      fail("its queries, keys, values and angles must be of one type");
    }
  }
  if (!call.has(PagedAttention::Places) ||
      call.type(PagedAttention::Places) != ElementType::Int64) {
    fail("its places must be int64");
  }
  return first_type(call);
}

Shapes paged_attention_shape(const Call& call) {
  const PagedAttention sizes(call);
  return {{1, call.shape(0)[1], sizes.heads * sizes.head_size}};
}

/// One row's heads of one kind, which start at that head of the input.
Reals heads_of(const Call& call, const Reals& input, std::int64_t row, std::int64_t first,
               std::int64_t count) {
  const std::int64_t size = PagedAttention(call).head_size;
  const auto start = input.begin() + row * (std::ssize(input) / call.shape(0)[1]) + first * size;
  return {start, start + count * size};
}

void rotate_heads(const Call& call, std::int64_t position, Reals& heads) {
  const PagedAttention sizes(call);
  if (sizes.pairs == 0) {
    return;
  }
  const Reals cosines = reals_of(call.value(PagedAttention::Cosines));
  const Reals sines = reals_of(call.value(PagedAttention::Sines));
  for (std::int64_t head = 0; head < std::ssize(heads); head += sizes.head_size) {
    for (std::int64_t pair = 0; pair < sizes.pairs; ++pair) {
      double& one = heads[head + (sizes.is_interleaved ? 2 * pair : pair)];
      double& other = heads[head + (sizes.is_interleaved ? 2 * pair + 1 : pair + sizes.pairs)];
      const double cosine = cosines[position * sizes.pairs + pair];
      const double sine = sines[position * sizes.pairs + pair];
      one = one * cosine - std::exchange(other, other * cosine + one * sine) * sine;
    }
  }
}

/// The keys and the values of each token of a sequence so far.
struct SeenTokens {
  std::vector<Reals> keys;
  std::vector<Reals> values;
};

void attend_plainly(const PagedAttention& sizes, const double* query, std::int64_t shared_head,
                    const SeenTokens& seen, double* result) {
  const std::int64_t start = shared_head * sizes.head_size;
  const std::int64_t first = sizes.first_seen(std::ssize(seen.keys) - 1);
  Reals scores;
  for (const Reals& keys : std::span(seen.keys).subspan(first)) {
    const double score =
        sizes.scale * std::inner_product(query, query + sizes.head_size, &keys[start], 0.0);
    scores.push_back(sizes.softcap > 0 ? sizes.softcap * std::tanh(score / sizes.softcap) : score);
  }
  const double most = std::ranges::max(scores);
  const auto total = sum_of<double>(scores, [&](double score) { return std::exp(score - most); });
  for (std::int64_t token = 0; token < std::ssize(scores); ++token) {
    for (std::int64_t at = 0; at < sizes.head_size; ++at) {
      result[at] += std::exp(scores[token] - most) / total * seen.values[first + token][start + at];
    }
  }
}

void evaluate_paged_attention(const Call& call, Outputs outputs) {
  const PagedAttention sizes(call);
  const bool is_packed = !call.has(PagedAttention::Keys);
  const Reals queries = reals_of(call.value(PagedAttention::Queries));
  const Reals keys = is_packed ? queries : reals_of(call.value(PagedAttention::Keys));
  const Reals values = is_packed ? queries : reals_of(call.value(PagedAttention::Values));
  const auto as_cached = [&](Reals numbers) {
    Tensor cached(sizes.cache_type, {std::ssize(numbers)});
    store(std::move(numbers), cached);
    return reals_of(cached);
  };
  const auto* const places =
      reinterpret_cast<const Place*>(call.value(PagedAttention::Places).bytes().data());
  const std::int64_t shared = sizes.shared_heads;
  Reals result(outputs[0].size());
  SeenTokens seen;
  for (std::int64_t row = 0; row < call.shape(0)[1]; ++row) {
    const Place& place = places[row];
    sizes.check(place);
    if (place.position == 0) {
      seen = {};
    } else if (row == 0 || !place.follows(places[row - 1])) {
      fail("without a cache, a step must have each sequence from its start");
    }
    Reals query = heads_of(call, queries, row, 0, sizes.heads);
    Reals key = heads_of(call, keys, row, is_packed ? sizes.heads : 0, shared);
    rotate_heads(call, place.position, query);
    rotate_heads(call, place.position, key);
    seen.keys.push_back(as_cached(key));
    seen.values.push_back(
        as_cached(heads_of(call, values, row, is_packed ? sizes.heads + shared : 0, shared)));
    for (std::int64_t head = 0; head < sizes.heads; ++head) {
      attend_plainly(sizes, &query[head * sizes.head_size], head / (sizes.heads / shared), seen,
                     &result[(row * sizes.heads + head) * sizes.head_size]);
    }
  }
  store(std::move(result), outputs[0]);
}

}  // namespace

PagedAttention::PagedAttention(const Call& call)
    : heads(call.attributes().required<std::int64_t>("num_heads")),
      shared_heads(call.attributes().required<std::int64_t>("kv_num_heads")),
      scale(call.attributes().number("scale", 0)),
      softcap(call.attributes().number("softcap", 0)),
      window(call.attributes().integer("local_window_size", -1)),
      is_interleaved(call.attributes().flag("rotary_interleaved")),
      pages(call.attributes().required<std::int64_t>("pages")),
      cache_type(call.attributes().choice("cache_type", {"float32", "float16"}) == "float32"
                     ? ElementType::Float32
                     : ElementType::Float16) {
  constexpr std::int64_t largest = 1 << 12;
  if (heads < 1 || shared_heads < 1 || heads > largest || heads % shared_heads != 0) {
    fail("num_heads must be a multiple of kv_num_heads, and at most {}", largest);
  }
  if (pages < 1 || pages > most_pages) {
    fail("it has {} pages, but the limit is {}", pages, most_pages);
  }
  if (call.has(Keys) != call.has(Values) || call.has(Cosines) != call.has(Sines)) {
    fail("keys must come with values, and cosines with sines");
  }
  call.require_shape(Queries, {1, free_size, free_size});
  const std::int64_t rows = call.shape(Queries)[1];
  const std::int64_t width = call.shape(Queries)[2];
  const std::int64_t all_heads = call.has(Keys) ? heads : heads + 2 * shared_heads;
  head_size = width / all_heads;
  if (head_size < 1 || head_size > largest || width % all_heads != 0) {
    fail("its input of shape {} does not hold {} heads", to_string(call.shape(Queries)), all_heads);
  }
  scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size));
  call.require_shape(Keys, {1, rows, shared_heads * head_size});
  call.require_shape(Values, {1, rows, shared_heads * head_size});
  call.require_shape(Places, {1, rows, place_words});
  if (call.has(Cosines)) {
    call.require_rank(Cosines, 2, 2);
    call.require_shape(Sines, call.shape(Cosines));
    positions = call.shape(Cosines)[0];
    pairs = call.shape(Cosines)[1];
    if (!is_fixed(call.shape(Cosines)) || 2 * pairs > head_size) {
      fail("angles of shape {} do not fit heads of {}", to_string(call.shape(Cosines)), head_size);
    }
  }
}

void PagedAttention::check(const Place& place) const {
  if (place.position < 0 || place.position >= positions) {
    fail("there is a token at position {}, but the model has {}", place.position, positions);
  }
  if (place.page <= 0 || slot_of(place.page) >= pages || slot_of(place.previous) >= pages) {
    fail("a token's page is not among the cache's {}", pages);
  }
}

Operators paged_attention_operators() {
  return {{.type = paged_attention_type,
           .inputs = {1, 6},
           .types = paged_attention_types,
           .shapes = paged_attention_shape,
           .evaluate = evaluate_paged_attention}};
}

}  // namespace stagewise
