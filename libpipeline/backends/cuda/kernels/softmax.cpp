// Softmax, and attention as two products around one that adds the mask in float32.

#include "graph/ops/softmax.hpp"

#include "libpipeline/backends/cuda/kernels/product.hpp"
#include "libpipeline/backends/fusion/attention.hpp"

namespace stagewise::cuda {
namespace {

/// Along the last axis of what the scores and the mask, if there is one, broadcast to.
Array softmax(Scheduler& scheduler, const Array& scores, const Array& mask, Softmax job) {
  const Shape shape = broadcast(scores.shape, mask.shape);
  std::array strides{broadcast_strides(scores.shape, scores.strides, shape.size()),
                     broadcast_strides(mask.shape, mask.strides, shape.size())};
  for (std::size_t array = 0; array < strides.size(); ++array) {
    job.steps[array] = strides[array].back();
    strides[array].pop_back();
  }
  const Sizes lines = Sizes(shape).first(shape.size() - 1);
  job.items = item_count(lines);
  job.length = shape.back();
  job.lines = indexer_of(lines, strides);
  Array output = scheduler.make(scores.type, shape);
  scheduler.add([=](const Frame& frame) {
    Softmax bound = job;
    bound.input = frame.elements(scores);
    bound.mask = frame.elements(mask);
    bound.output = frame.elements(output);
    frame.launch(bound);
  });
  return output;
}

void schedule_softmax(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const AxisSplit split = softmax_split(scheduler.call(head));
  const Array given = scheduler.at(operation.inputs[0]);
  Array input = scheduler.dense(given, Layout::RowMajor, given.type);
  input.shape = {split.outer, split.extent, split.inner};
  input.strides = row_major_strides(input.shape);
  const Array lines =
      softmax(scheduler, transposed(input), {}, {.is_logarithm = operation.is("LogSoftmax")});
  const Array output = scheduler.dense(transposed(lines), Layout::RowMajor, given.type);
  scheduler.define(operation.outputs[0],
                   {output.slot, output.type, given.shape, row_major_strides(given.shape)});
}

void schedule_attention(Scheduler& scheduler, const SpelledAttention& attention) {
  const Array scores = schedule_product(
      scheduler, {scheduler.at(attention.queries), scheduler.at(attention.keys), attention.scale});
  const Array mask =
      attention.maskings.empty() ? Array() : scheduler.at(attention.maskings[0].operand);
  const Array weights = softmax(scheduler, scores, mask, {.clears_nan = attention.clears_nan});
  scheduler.define(scheduler.operation(attention.operations.back()).outputs[0],
                   schedule_product(scheduler, {weights, scheduler.at(attention.values)}));
}

}  // namespace

std::optional<Match> match_softmax(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!view.is_float(head) || (!operation.is("Softmax") && !operation.is("LogSoftmax"))) {
    return std::nullopt;
  }
  return Match::ready({head}, [head](Scheduler& scheduler) { schedule_softmax(scheduler, head); });
}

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
