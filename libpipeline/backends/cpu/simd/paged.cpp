#include "libpipeline/backends/cpu/simd/paged.hpp"

#include <cmath>

#include "graph/tensor/small_float.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/paged.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

using Half = hwy::float16_t;
using Scores = std::array<std::array<float, span_tokens>, QueryTile::most>;

/// With six queries, these fill the registers.
constexpr std::int64_t key_vectors = 2;
constexpr std::int64_t value_vectors = lanes == 16 ? 4 : 2;

HWY_INLINE Vector load_cached(const float* source) {
  return load(source);
}

HWY_INLINE Vector load_cached(const Half* source) {
  return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<Half, Floats>(), source));
}

/// Adds `factors[row][step] * lines[step]` over the steps, for `Vectors` vectors of each line.
/// Pages lie anywhere, so the same part of the next is fetched meanwhile.
template <typename Cached, std::size_t Rows, std::size_t Vectors>
HWY_INLINE void add_lines(Registers<Rows, Vectors>& sums,
                          const std::array<const float*, Rows>& factors, std::int64_t steps,
                          const Cached* lines, std::int64_t stride, const Cached* next) {
  for (std::int64_t step = 0; step < steps; ++step, lines += stride, next += stride) {
    std::array<Vector, Vectors> line;
    STAGEWISE_UNROLLED
    for (std::size_t v = 0; v < Vectors; ++v) {
      line[v] = load_cached(lines + v * lanes);
      if (v * lanes * sizeof(Cached) % 64 == 0) {
        __builtin_prefetch(next + v * lanes);
      }
    }
    STAGEWISE_UNROLLED
    for (std::size_t r = 0; r < Rows; ++r) {
      const Vector factor = load_splat(factors[r] + step);
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        accumulate(sums[r][v], factor, line[v]);
      }
    }
  }
}

/// The positions of one span that any of a tile's queries sees.
template <typename Cached>
struct SeenSpan {
  SeenSpan(const QueryTile& of, std::int64_t span)
      : tile(of),
        start(span * span_tokens),
        first(std::max(of.queries[0].first, start)),
        end(std::min(of.queries[of.count - 1].end, start + span_tokens)) {}

  /// Of the page with that position. Past the last it gives the last again, for prefetching.
  const Cached* keys(std::int64_t position) const {
    const std::int64_t page = std::min(position / page_tokens, std::ssize(tile.pages) - 1);
    return reinterpret_cast<const Cached*>(tile.pages[page] + tile.offset);
  }
  const Cached* values(std::int64_t position) const {
    return keys(position) + page_tokens * tile.sizes.head_size;
  }

  const QueryTile& tile;
  std::int64_t start;
  std::int64_t first;
  std::int64_t end;
};

template <typename Cached, std::size_t Rows>
HWY_NOINLINE HWY_FLATTEN void score(const SeenSpan<Cached>& seen, Scores& scores) {
  std::array<const float*, Rows> queries;
  for (std::size_t r = 0; r < Rows; ++r) {
    queries[r] = seen.tile.queries[r].vector;
  }
  for (std::int64_t page = seen.first / page_tokens * page_tokens; page < seen.end;
       page += page_tokens) {
    const Cached* const next =
        page + page_tokens < seen.end ? seen.keys(page + page_tokens) : seen.values(seen.first);
    for (std::int64_t token = 0; token < page_tokens; token += key_vectors * lanes) {
      Registers<Rows, key_vectors> sums;
      for_registers(sums, [](Vector& sum, auto, auto) STAGEWISE_INLINED { sum = splat(0); });
      add_lines(sums, queries, seen.tile.sizes.head_size, seen.keys(page) + token, page_tokens,
                next + token);
      for_registers(sums, [&](Vector& sum, auto r, auto v) STAGEWISE_INLINED {
        store(sum, &scores[r][page - seen.start + token + v * lanes]);
      });
    }
  }
}

/// Turns the scores from `first` up to `end` into weights, and all others of the span into zeros.
HWY_FLATTEN void weigh(float* scores, std::int64_t first, std::int64_t end, float softcap,
                       float* extra) {
  if (first >= end) {
    std::fill_n(scores, span_tokens, 0.0F);
    extra[0] = extra[1] = 0;
    return;
  }
  for (std::int64_t at = first; softcap > 0 && at < end; ++at) {
    scores[at] = softcap * log2_of_e * std::tanh(scores[at] / (softcap * log2_of_e));
  }
  const std::int64_t from = first / lanes * lanes;
  const std::int64_t to = round_up(end, lanes);
  std::fill(scores, scores + from, 0.0F);
  std::fill(scores + from, scores + first, -HUGE_VALF);
  std::fill(scores + end, scores + to, -HUGE_VALF);
  std::fill(scores + to, scores + span_tokens, 0.0F);
  Vector most = splat(-HUGE_VALF);
  for (std::int64_t at = from; at < to; at += lanes) {
    most = hn::Max(most, load(scores + at));
  }
  most = hn::MaxOfLanes(floats, most);
  Vector total = splat(0);
  for (std::int64_t at = from; at < to; at += lanes) {
    const Vector weight = power_of_two(hn::Sub(load(scores + at), most));
    store(weight, scores + at);
    total = hn::Add(total, weight);
  }
  extra[0] = hn::GetLane(most);
  extra[1] = hn::GetLane(hn::SumOfLanes(floats, total));
}

template <typename Cached, std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE HWY_FLATTEN void add_values(const SeenSpan<Cached>& seen, const Scores& weights,
                                         std::int64_t column, float* partials) {
  const std::int64_t width = seen.tile.sizes.value_width();
  Registers<Rows, Vectors> sums;
  for_registers(sums, [](Vector& sum, auto, auto) STAGEWISE_INLINED { sum = splat(0); });
  for (std::int64_t first = seen.first, end = 0; first < seen.end; first = end) {
    end = std::min(round_up(first + 1, page_tokens), seen.end);
    std::array<const float*, Rows> factors;
    for (std::size_t r = 0; r < Rows; ++r) {
      factors[r] = &weights[r][first - seen.start];
    }
    const std::int64_t corner = first % page_tokens * width + column;
    add_lines(sums, factors, end - first, seen.values(first) + corner, width,
              (end < seen.end ? seen.values(end) : seen.keys(end)) + column);
  }
  for_registers(sums, [&](Vector& sum, auto r, auto v) STAGEWISE_INLINED {
    store(sum, partials + r * (width + partial_extra) + column + v * lanes);
  });
}

template <typename Cached, std::size_t Rows>
void attend_rows(const QueryTile& tile, std::int64_t span, float* partials) {
  const SeenSpan<Cached> seen(tile, span);
  const std::int64_t width = tile.sizes.value_width();
  alignas(64) Scores scores;
  score<Cached, Rows>(seen, scores);
  for (std::size_t r = 0; r < Rows; ++r) {
    const QueryTile::Query& query = tile.queries[r];
    weigh(scores[r].data(), std::max(query.first, seen.first) - seen.start,
          std::min(query.end, seen.end) - seen.start, tile.sizes.softcap,
          partials + r * (width + partial_extra) + width);
  }
  std::int64_t column = 0;
  for (; column + value_vectors * lanes <= width; column += value_vectors * lanes) {
    add_values<Cached, Rows, value_vectors>(seen, scores, column, partials);
  }
  for (; column < width; column += lanes) {
    add_values<Cached, Rows, 1>(seen, scores, column, partials);
  }
}

template <typename Cached>
void attend_as(const QueryTile& tile, std::int64_t span, float* partials) {
  static constexpr std::array by_rows{attend_rows<Cached, 1>, attend_rows<Cached, 2>,
                                      attend_rows<Cached, 3>, attend_rows<Cached, 4>,
                                      attend_rows<Cached, 5>, attend_rows<Cached, 6>};
  by_rows[tile.count - 1](tile, span, partials);
}

void attend(const QueryTile& tile, std::int64_t span, float* partials) {
  tile.sizes.cache_type == ElementType::Float16 ? attend_as<Half>(tile, span, partials)
                                                : attend_as<float>(tile, span, partials);
}

HWY_FLATTEN void merge(const float* partial, std::int64_t width, float* total) {
  if (partial[width + 1] == 0) {
    return;
  }
  if (total[width + 1] == 0) {
    std::copy_n(partial, width + 2, total);
    return;
  }
  const float most = std::max(total[width], partial[width]);
  const Vector earlier = power_of_two(splat(total[width] - most));
  const Vector later = power_of_two(splat(partial[width] - most));
  for (std::int64_t at = 0; at < width; at += lanes) {
    store(hn::MulAdd(load(partial + at), later, hn::Mul(load(total + at), earlier)), total + at);
  }
  total[width] = most;
  total[width + 1] =
      total[width + 1] * hn::GetLane(earlier) + partial[width + 1] * hn::GetLane(later);
}

HWY_FLATTEN void rotate(const PagedAttention& sizes, const float* head, const float* cosines,
                        const float* sines, float factor, float* rotated) {
  const std::int64_t pairs = sizes.pairs;
  for (std::int64_t at = 2 * pairs; at < sizes.head_size; ++at) {
    rotated[at] = head[at] * factor;
  }
  if (sizes.is_interleaved) {
    for (std::int64_t pair = 0; pair < pairs; ++pair, head += 2, rotated += 2) {
      rotated[0] = (head[0] * cosines[pair] - head[1] * sines[pair]) * factor;
      rotated[1] = (head[1] * cosines[pair] + head[0] * sines[pair]) * factor;
    }
    return;
  }
  for_vectors(pairs, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector one = load_some(head + at, rest);
    const Vector other = load_some(head + pairs + at, rest);
    const Vector cosine = hn::Mul(load_some(cosines + at, rest), splat(factor));
    const Vector sine = hn::Mul(load_some(sines + at, rest), splat(factor));
    store_some(hn::NegMulAdd(other, sine, hn::Mul(one, cosine)), rotated + at, rest);
    store_some(hn::MulAdd(one, sine, hn::Mul(other, cosine)), rotated + pairs + at, rest);
  });
}

HWY_INLINE void store_cached(Vector value, float* target) {
  store(value, target);
}

HWY_INLINE void store_cached(Vector value, Half* target) {
  if constexpr (converts_float16) {
    const hn::Rebind<Half, Floats> halves;
    hn::StoreU(hn::DemoteTo(halves, value), halves, target);
  } else {
    std::array<float, lanes> wide;
    store(value, wide.data());
    std::ranges::transform(wide, reinterpret_cast<Float16*>(target),
                           [](float one) { return Float16(one); });
  }
}

template <typename Cached>
HWY_FLATTEN void put_as(const PagedAttention& sizes, const float* key, const float* value,
                        std::int64_t token, Cached* keys) {
  const std::int64_t size = sizes.head_size;
  Cached* const values = keys + page_tokens * size + token * sizes.value_width();
  for (std::int64_t at = 0; at < sizes.value_width(); at += lanes) {
    const std::int64_t rest = std::clamp<std::int64_t>(size - at, 0, lanes);
    store_cached(load_some(value + at, rest), values + at);
    std::array<Cached, lanes> narrow;
    store_cached(load_some(key + at, rest), narrow.data());
    for (std::int64_t lane = 0; lane < rest; ++lane) {
      keys[(at + lane) * page_tokens + token] = narrow[lane];
    }
  }
}

void put(const PagedAttention& sizes, const float* key, const float* value, std::int64_t token,
         std::byte* part) {
  sizes.cache_type == ElementType::Float16
      ? put_as(sizes, key, value, token, reinterpret_cast<Half*>(part))
      : put_as(sizes, key, value, token, reinterpret_cast<float*>(part));
}

PagedRoutines routines() {
  return {attend, merge, rotate, put};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(paged_routines)
