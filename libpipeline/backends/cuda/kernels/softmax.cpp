#include "libpipeline/backends/cuda/kernels/softmax.hpp"

#include "graph/ops/softmax.hpp"
#include "libpipeline/backends/cuda/kernels/product.hpp"

namespace stagewise::cuda {

Array schedule_softmax(Scheduler& scheduler, const Array& scores, const Array& mask, Softmax job) {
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

namespace {

void schedule_along_axis(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const AxisSplit split = softmax_split(scheduler.call(head));
  const Array given = scheduler.at(operation.inputs[0]);
  Array input = scheduler.dense(given, Layout::RowMajor, given.type);
  input.shape = {split.outer, split.extent, split.inner};
  input.strides = row_major_strides(input.shape);
  const Array lines = schedule_softmax(scheduler, transposed(input), {},
                                       {.is_logarithm = operation.is("LogSoftmax")});
  const Array output = scheduler.dense(transposed(lines), Layout::RowMajor, given.type);
  scheduler.define(operation.outputs[0],
                   {output.slot, output.type, given.shape, row_major_strides(given.shape)});
}

}  // namespace

std::optional<Match> match_softmax(const GraphView& view, OperationIndex head) {
  const Operation& operation = view.operation(head);
  if (!view.is_float(head) || (!operation.is("Softmax") && !operation.is("LogSoftmax"))) {
    return std::nullopt;
  }
  return Match::ready({head},
                      [head](Scheduler& scheduler) { schedule_along_axis(scheduler, head); });
}

}  // namespace stagewise::cuda
