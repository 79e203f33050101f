// Attention for a step of text generation. The kernel owns its layer's cache.

#include <numbers>

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/product.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/simd/paged.hpp"
#include "libpipeline/backends/cpu/steps/page_cache.hpp"

namespace stagewise::cpu {
namespace {

using Segment = PageCache::Segment;

/// Some heads in each row of a tensor.
struct HeadRows {
  const float* at(const Frame& frame, std::int64_t row) const {
    return frame.floats(slot) + row * stride + start;
  }

  Slot slot;
  std::int64_t stride = 0;
  std::int64_t start = 0;
};

class PagedStep {
 public:
  PagedStep(Scheduler& scheduler, OperationIndex index, std::shared_ptr<PageCache> cache)
      : sizes_(scheduler.call(index)), cache_(std::move(cache)) {
    const Operation& operation = scheduler.operation(index);
    const auto read = [&](PagedAttention::Input input) {
      const OperandIndex operand = operation.input(input);
      return operand ? HeadRows{scheduler.read(operand, Layout::RowMajor),
                                scheduler.shape(operand).back()}
                     : HeadRows();
    };
    queries_ = read(PagedAttention::Queries);
    keys_ = read(PagedAttention::Keys);
    values_ = read(PagedAttention::Values);
    if (!keys_.slot) {
      keys_ = values_ = queries_;
      keys_.start = sizes_.heads * sizes_.head_size;
      values_.start = keys_.start + sizes_.shared_heads * sizes_.head_size;
    }
    cosines_ = read(PagedAttention::Cosines);
    sines_ = read(PagedAttention::Sines);
    places_ = read(PagedAttention::Places).slot;
    rows_ = scheduler.shape(operation.outputs[0])[1];
    rotated_ = scheduler.scratch(rows_ * sizes_.heads * sizes_.head_size);
    output_ = scheduler.write(operation.outputs[0], Layout::RowMajor);
  }

  void operator()(const Frame& frame) const {
    // A run from before a worker's loss may still be under way beside its replay.
    const std::lock_guard lock(cache_->mutex);
    const std::vector<Segment> segments =
        cache_->admit({frame.elements<Place>(places_), static_cast<std::size_t>(rows_)});
    put_rows(frame, segments);
    std::vector<Task> tasks = tasks_for(frame, segments);
    const auto work = sum_of<std::int64_t>(tasks, [&](const Task& task) {
      return task.spans.size() * span_tokens * sizes_.head_size;
    });
    const bool are_few = std::ssize(tasks) < 8 * threads_for(frame.context, work);
    are_few ? attend_by_spans(frame, tasks) : attend_by_tiles(frame, tasks, work);
  }

 private:
  /// One tile. A segment's queries for one shared head are numbered row by row.
  struct Task {
    const Segment* segment;
    std::int64_t shared_head;
    Range queries;
    Range spans;
  };

  std::int64_t group() const { return sizes_.heads / sizes_.shared_heads; }
  std::int64_t partial_floats() const { return sizes_.value_width() + partial_extra; }
  std::int64_t tile_floats() const { return QueryTile::most * partial_floats(); }

  std::int64_t position_of(const Frame& frame, const Segment& segment, std::int64_t query) const {
    return frame.elements<Place>(places_)[segment.first_row + query / group()].position;
  }

  /// Where a query lies among all rows' heads, as its result does.
  std::int64_t offset_of(const Task& task, std::int64_t query) const {
    const std::int64_t row = task.segment->first_row + query / group();
    return (row * sizes_.heads + task.shared_head * group() + query % group()) * sizes_.head_size;
  }

  /// Rotates the queries, and caches the keys and the values. Threads share out the heads, since
  /// the keys of neighbouring rows lie in the same cache lines.
  void put_rows(const Frame& frame, const std::vector<Segment>& segments) const {
    const std::int64_t size = sizes_.head_size;
    const auto put_row = [&](const Segment& segment, std::int64_t row, std::int64_t head,
                             float* key) {
      const std::int64_t position = frame.elements<Place>(places_)[row].position;
      const auto rotate = [&](const float* source, float factor, float* target) {
        routines_.rotate(sizes_, source, cosines_.at(frame, position), sines_.at(frame, position),
                         factor, target);
      };
      for (std::int64_t at = head * group() * size; at < (head + 1) * group() * size; at += size) {
        rotate(queries_.at(frame, row) + at, sizes_.scale * std::numbers::log2e_v<float>,
               frame.floats(rotated_) + row * sizes_.heads * size + at);
      }
      rotate(keys_.at(frame, row) + head * size, 1, key);
      routines_.put(sizes_, key, values_.at(frame, row) + head * size, position % page_tokens,
                    segment.pages[position / page_tokens] + head * sizes_.page_bytes());
    };
    const std::int64_t work = rows_ * size * (group() + 8);
    parallel_for(frame.context, sizes_.shared_heads, work, [&](auto first, auto last) {
      const Scratch key(size);
      for (const Segment& segment : segments) {
        for (std::int64_t row = 0; row < segment.rows; ++row) {
          for (std::int64_t head = first; head < last; ++head) {
            put_row(segment, segment.first_row + row, head, key.data());
          }
        }
      }
    });
  }

  std::vector<Task> tasks_for(const Frame& frame, const std::vector<Segment>& segments) const {
    std::vector<Task> tasks;
    for (std::int64_t head = 0; head < sizes_.shared_heads; ++head) {
      for (const Segment& segment : segments) {
        const std::int64_t tiles = ceil_divide(segment.rows * group(), QueryTile::most);
        for (std::int64_t tile = 0; tile < tiles; ++tile) {
          const Range queries = part_of(segment.rows * group(), tile, tiles);
          const Range spans{
              sizes_.first_seen(position_of(frame, segment, queries.first)) / span_tokens,
              position_of(frame, segment, queries.last - 1) / span_tokens + 1};
          tasks.push_back({&segment, head, queries, spans});
        }
      }
    }
    return tasks;
  }

  QueryTile tile_of(const Frame& frame, const Task& task) const {
    QueryTile tile{sizes_, task.segment->pages, task.shared_head * sizes_.page_bytes()};
    for (std::int64_t query = task.queries.first; query < task.queries.last; ++query) {
      const std::int64_t position = position_of(frame, *task.segment, query);
      tile.queries[tile.count++] = {frame.floats(rotated_) + offset_of(task, query),
                                    sizes_.first_seen(position), position + 1};
    }
    return tile;
  }

  /// Merges what `partials_of(span)` gives, and writes the results.
  void finish(const Frame& frame, const Task& task, const auto& partials_of) const {
    const std::int64_t width = sizes_.value_width();
    const Scratch totals(tile_floats());
    std::fill_n(totals.data(), task.queries.size() * partial_floats(), 0.0F);
    for (std::int64_t span = task.spans.first; span < task.spans.last; ++span) {
      const float* const partials = partials_of(span);
      for (std::int64_t own = 0; own < task.queries.size(); ++own) {
        routines_.merge(partials + own * partial_floats(), width,
                        totals.data() + own * partial_floats());
      }
    }
    for (std::int64_t own = 0; own < task.queries.size(); ++own) {
      const float* const total = totals.data() + own * partial_floats();
      std::transform(total, total + sizes_.head_size,
                     frame.floats(output_) + offset_of(task, task.queries.first + own),
                     [factor = 1 / total[width + 1]](float sum) { return sum * factor; });
    }
  }

  void attend_by_tiles(const Frame& frame, const std::vector<Task>& tasks,
                       std::int64_t work) const {
    const auto attend = [&](std::int64_t first, std::int64_t last) {
      const Scratch partials(tile_floats());
      for (const Task& task : std::span(tasks).subspan(first, last - first)) {
        const QueryTile tile = tile_of(frame, task);
        finish(frame, task, [&](std::int64_t span) {
          routines_.attend(tile, span, partials.data());
          return partials.data();
        });
      }
    };
    // Later tokens take longer, so the parts are many.
    parallel_for(frame.context, std::ssize(tasks), work / std::ssize(tasks), attend, 16);
  }

  void attend_by_spans(const Frame& frame, const std::vector<Task>& tasks) const {
    std::vector<std::pair<const Task*, std::int64_t>> pieces;
    for (const Task& task : tasks) {
      for (std::int64_t span = task.spans.first; span < task.spans.last; ++span) {
        pieces.emplace_back(&task, span);
      }
    }
    const Scratch partials(std::ssize(pieces) * tile_floats());
    const auto attend = [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t piece = first; piece < last; ++piece) {
        routines_.attend(tile_of(frame, *pieces[piece].first), pieces[piece].second,
                         partials.data() + piece * tile_floats());
      }
    };
    parallel_for(frame.context, std::ssize(pieces), span_tokens * sizes_.head_size, attend, 16);
    const float* next = partials.data();
    for (const Task& task : tasks) {
      finish(frame, task, [&](std::int64_t) { return std::exchange(next, next + tile_floats()); });
    }
  }

  PagedAttention sizes_;
  std::shared_ptr<PageCache> cache_;
  PagedRoutines routines_ = paged_routines();
  std::int64_t rows_;
  HeadRows queries_;
  HeadRows keys_;
  HeadRows values_;
  HeadRows cosines_;
  HeadRows sines_;
  Slot places_;
  Slot rotated_;
  Slot output_;
};

}  // namespace

std::optional<Match> match_paged_attention(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is(paged_attention_type) || call.type(0) != ElementType::Float32 ||
      !view.graph().facts[call.operation().outputs[0]].shape) {
    return std::nullopt;
  }
  return Match{{head}, [head, sizes = PagedAttention(call)](Packing&) -> Kernel {
                 return [head, cache = std::make_shared<PageCache>(sizes)](Scheduler& scheduler) {
                   scheduler.add(PagedStep(scheduler, head, cache));
                 };
               }};
}

}  // namespace stagewise::cpu
