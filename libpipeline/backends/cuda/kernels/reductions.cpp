// Layer normalisation, and sums, means and maxima over any axes.

#include <algorithm>

#include "graph/ops/reduce.hpp"
#include "libpipeline/backends/cuda/kernels/kernels.hpp"
#include "libpipeline/backends/fusion/layer_norm.hpp"

namespace stagewise::cuda {
namespace {

void schedule_layer_norm(Scheduler& scheduler, const LayerNorm& norm) {
  const Array given = scheduler.at(norm.input);
  const Shape& shape = given.shape;
  const std::int64_t axis = normalise_axis(norm.axis, std::ssize(shape));
  const Sizes line = Sizes(shape).subspan(axis);
  const auto fits = [&](OperandIndex parameter) {
    return !parameter || fits_line(scheduler.shape(parameter), shape, line);
  };
  const bool is_fused = fits(norm.scale) && fits(norm.shift);
  const auto fused = [&](OperandIndex parameter) {
    return parameter && is_fused
               ? scheduler.dense(scheduler.at(parameter), Layout::RowMajor, ElementType::Float32)
               : Array();
  };
  Array output = scheduler.make(scheduler.setting().arithmetic.type, shape);
  scheduler.add([output, input = scheduler.dense(given, Layout::RowMajor, given.type),
                 scale = fused(norm.scale), shift = fused(norm.shift),
                 items = item_count(Sizes(shape).first(axis)), length = element_count(line),
                 epsilon = norm.epsilon](const Frame& frame) {
    frame.launch(Normalise{items, fills_packs(length), length, epsilon, frame.elements(input),
                           frame.elements(output), frame.elements(scale), frame.elements(shift)});
  });

  const OperandIndex result = scheduler.operation(norm.operations.back()).outputs[0];
  for (const auto& [kind, parameter] :
       {std::pair(MapKind::Mul, norm.scale), std::pair(MapKind::Add, norm.shift)}) {
    if (parameter && !is_fused) {
      const Array next = scheduler.make(output.type, scheduler.shape(result));
      scheduler.map(kind, {std::exchange(output, next), scheduler.at(parameter)}, next);
    }
  }
  scheduler.define(result, output);
}

void schedule_reduce(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const std::vector<bool> is_reduced = reduced_axes(scheduler.call(head));
  const Array input = scheduler.at(operation.inputs[0]);
  // Those that are kept, and those that are not.
  std::array<Shape, 2> shapes;
  std::array<Strides, 2> strides;
  for (std::size_t axis = 0; axis < is_reduced.size(); ++axis) {
    shapes[is_reduced[axis] ? 1 : 0].push_back(input.shape[axis]);
    strides[is_reduced[axis] ? 1 : 0].push_back(input.strides[axis]);
  }
  const bool is_mean = operation.is("ReduceMean") || operation.is("GlobalAveragePool");
  const Reduce job{item_count(shapes[0]),
                   item_count(shapes[1]),
                   indexer_of<1>(shapes[0], {strides[0]}),
                   indexer_of<1>(shapes[1], {strides[1]}),
                   operation.is("ReduceMax") || operation.is("GlobalMaxPool"),
                   is_mean ? 1 / static_cast<float>(element_count(shapes[1])) : 1};
  const Array output = scheduler.make(ElementType::Float32, scheduler.shape(operation.outputs[0]));
  scheduler.add([=](const Frame& frame) {
    Reduce bound = job;
    bound.input = frame.elements(input);
    bound.output = frame.elements(output);
    frame.launch(bound);
  });
  scheduler.define(operation.outputs[0], output);
}

}  // namespace

std::optional<Match> match_layer_norm(const GraphView& view, OperationIndex head) {
  const std::optional<LayerNorm> norm = find_layer_norm(view, head);
  if (!norm) {
    return std::nullopt;
  }
  return Match::ready(norm->operations,
                      [norm](Scheduler& scheduler) { schedule_layer_norm(scheduler, *norm); });
}

std::optional<Match> match_reduce(const GraphView& view, OperationIndex head) {
  constexpr std::array types{"GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean",
                             "ReduceSum"};
  if (!view.is_float(head) || std::ranges::count(types, view.operation(head).type) == 0) {
    return std::nullopt;
  }
  return Match::ready({head}, [head](Scheduler& scheduler) { schedule_reduce(scheduler, head); });
}

}  // namespace stagewise::cuda
