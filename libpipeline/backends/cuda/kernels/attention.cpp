// Attention as exporters spell it out: in one kernel where its heads suit that, and otherwise as
// two products around a softmax. Either way the mask is added in float32.

#include "libpipeline/backends/fusion/attention.hpp"

#include <algorithm>

#include "libpipeline/backends/cuda/device/attention.hpp"
#include "libpipeline/backends/cuda/kernels/product.hpp"
#include "libpipeline/backends/cuda/kernels/softmax.hpp"

namespace stagewise::cuda {
namespace {

/// Each has a row for a query or for a key. The mask may be absent.
struct Heads {
  Array queries;
  Array keys;
  Array values;
  Array mask;
};

bool can_fuse(const Heads& heads) {
  const auto suits = [](std::int64_t depth) {
    return depth > 0 && depth % Attention::depth_step == 0 && depth <= Attention::most_depth;
  };
  const Shape scores{heads.queries.shape.end()[-2], heads.keys.shape.end()[-2]};
  return suits(heads.keys.shape.back()) && suits(heads.values.shape.back()) && scores[1] > 0 &&
         std::ranges::equal(Sizes(broadcast(scores, heads.mask.shape)).last(2), scores);
}

/// The array itself if the kernel can read its rows where they lie, or else a copy.
Array in_aligned_rows(Scheduler& scheduler, const Array& array) {
  const ElementType type = scheduler.setting().arithmetic.type;
  const auto is_aligned = [](std::int64_t at) { return at % Attention::depth_step == 0; };
  const bool suits = array.type == type && array.strides.back() == 1 && is_aligned(array.offset) &&
                     std::all_of(array.strides.begin(), array.strides.end() - 1, is_aligned);
  return suits ? array : scheduler.dense(array, Layout::RowMajor, type);
}

/// Its axes lie in the order of the queries'. Heads that were split off by a reshape and a
/// transpose can then be joined again without a copy.
Array output_like(Scheduler& scheduler, const Array& queries, const Shape& shape) {
  const Strides like = broadcast_strides(queries.shape, queries.strides, shape.size());
  Axes order = memory_order(Layout::RowMajor, shape.size());
  std::stable_sort(order.begin(), order.end() - 1,
                   [&](auto one, auto other) { return like[one] > like[other]; });
  Array output = scheduler.make(queries.type, shape);
  const Strides in_order = row_major_strides(permute(shape, order));
  for (std::size_t place = 0; place < order.size(); ++place) {
    output.strides[order[place]] = in_order[place];
  }
  return output;
}

Array schedule_fused(Scheduler& scheduler, const SpelledAttention& attention, const Heads& heads,
                     const Shape& shape) {
  const Array queries = in_aligned_rows(scheduler, heads.queries);
  const std::array<Array, Attention::PartCount> parts{
      queries, in_aligned_rows(scheduler, heads.keys), in_aligned_rows(scheduler, heads.values),
      heads.mask.type == ElementType::Float32
          ? heads.mask
          : scheduler.dense(heads.mask, Layout::RowMajor, ElementType::Float32),
      output_like(scheduler, queries, shape)};
  const Sizes batch = Sizes(shape).first(shape.size() - 2);
  Attention job{.matrices = item_count(batch),
                .query_count = static_cast<std::int32_t>(shape.end()[-2]),
                .key_count = static_cast<std::int32_t>(heads.keys.shape.end()[-2]),
                .key_depth = static_cast<std::int32_t>(heads.keys.shape.back()),
                .value_depth = static_cast<std::int32_t>(shape.back()),
                .scale = attention.scale,
                .clears_nan = attention.clears_nan,
                .allows_tf32 = scheduler.setting().arithmetic.allows_tf32};
  std::array<Strides, Attention::PartCount> strides;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    strides[part] = broadcast_strides(parts[part].shape, parts[part].strides, shape.size());
    job.row_strides[part] = strides[part].end()[-2];
  }
  job.mask_column_stride = strides[Attention::Mask].back();
  for (Strides& own : strides) {
    own.resize(batch.size());
  }
  job.starts = indexer_of(batch, strides);
  scheduler.add([=](const Frame& frame) {
    Attention bound = job;
    std::ranges::transform(parts, bound.parts.begin(),
                           [&](const Array& part) { return frame.elements(part); });
    check(launch(bound, frame.stream), "launching a kernel");
  });
  return parts[Attention::Output];
}

Array schedule_unfused(Scheduler& scheduler, const SpelledAttention& attention,
                       const Heads& heads) {
  const Array scores =
      schedule_product(scheduler, {heads.queries, transposed(heads.keys), attention.scale});
  const Array weights =
      schedule_softmax(scheduler, scores, heads.mask, {.clears_nan = attention.clears_nan});
  return schedule_product(scheduler, {weights, heads.values});
}

void schedule_attention(Scheduler& scheduler, const SpelledAttention& attention) {
  const Heads heads{
      scheduler.at(attention.queries), transposed(scheduler.at(attention.keys)),
      scheduler.at(attention.values),
      attention.maskings.empty() ? Array() : scheduler.at(attention.maskings[0].operand)};
  const OperandIndex result = scheduler.operation(attention.operations.back()).outputs[0];
  scheduler.define(
      result, can_fuse(heads) ? schedule_fused(scheduler, attention, heads, scheduler.shape(result))
                              : schedule_unfused(scheduler, attention, heads));
}

}  // namespace

std::optional<Match> match_attention(const GraphView& view, OperationIndex head) {
  const std::optional<SpelledAttention> found = match_spelled_attention(view, head);
  if (!found || found->maskings.size() > 1 ||
      (!found->maskings.empty() && found->maskings[0].combine != BinaryKind::Add) ||
      std::min({view.rank(found->queries), view.rank(found->keys), view.rank(found->values)}) < 2) {
    return std::nullopt;
  }
  return Match::ready(found->operations,
                      [found](Scheduler& scheduler) { schedule_attention(scheduler, *found); });
}

}  // namespace stagewise::cuda
