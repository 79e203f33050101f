// From bytes to bytes, element by element. The floats in between never leave the level 1 cache.

#include "libpipeline/backends/cpu/kernels/byte_pointwise.hpp"

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/fusion/quantised.hpp"

namespace stagewise::cpu {
namespace {

struct BytePointwiseStep {
  static constexpr std::int64_t piece = 1024;

  void operator()(const Frame& frame) const {
    const std::int64_t pieces = ceil_divide(walk.row().size, piece);
    parallel_for(frame.context, walk.rows() * pieces, 3 * walk.row().size / pieces,
                 [&](auto first, auto last) {
                   std::int64_t item = first - first % pieces;
                   walk.for_rows(
                       first / pieces, ceil_divide(last, pieces), [&](const auto& offsets) {
                         for (std::int64_t at = 0; at < walk.row().size; at += piece, ++item) {
                           if (item >= first && item < last) {
                             do_piece(frame, offsets, at, std::min(piece, walk.row().size - at));
                           }
                         }
                       });
                 });
  }

  void do_piece(const Frame& frame, const StridedWalk<3>::Offsets& offsets, std::int64_t at,
                std::int64_t count) const {
    alignas(64) std::array<std::array<float, piece>, 3> room;
    const auto read = [&](std::size_t input) -> Lane {
      const bool repeats = walk.row().strides[input] == 0;
      const std::int64_t start = offsets[input] + (repeats ? 0 : at);
      if (!work.inputs[input].levels) {
        return {frame.floats(slots[input]) + start, repeats};
      }
      narrowing.dequantise(*work.inputs[input].levels,
                           frame.elements<std::uint8_t>(slots[input]) + start, room[input].data(),
                           repeats ? 1 : count);
      return {room[input].data(), repeats};
    };
    float* const result = room[work.kind ? 2 : 0].data();
    if (const Lane left = read(0); work.kind) {
      pointwise.combine(*work.kind, left, read(1), result, count);
    }
    if (work.activation != Activation()) {
      pointwise.activate(work.activation, result, result, count);
    }
    narrowing.quantise(*work.output.levels, result,
                       frame.elements<std::uint8_t>(slots[2]) + offsets[2] + at, count);
  }

  BytePointwise work;
  StridedWalk<3> walk;
  std::array<Slot, 3> slots;
  NarrowingRoutines narrowing = narrowing_routines();
  PointwiseRoutines pointwise = pointwise_routines();
};

}  // namespace

void schedule_byte_pointwise(Scheduler& scheduler, const BytePointwise& work) {
  const std::array inputs{work.inputs[0].index, work.inputs[work.kind ? 1 : 0].index};
  const Shape& shape = scheduler.shape(work.output.index);
  const Layout layout = broadcast_layout(scheduler, inputs, shape);
  const Axes order = memory_order(layout, shape.size());
  const auto strides_for = [&](OperandIndex operand) {
    const Shape& own = scheduler.shape(operand);
    return permute(broadcast_strides(own, strides_of(layout, own), shape.size()), order);
  };
  scheduler.add(BytePointwiseStep{
      work,
      {permute(shape, order),
       {strides_for(inputs[0]), strides_for(inputs[1]), strides_for(work.output.index)}},
      {scheduler.read(inputs[0], layout), scheduler.read(inputs[1], layout),
       scheduler.write(work.output.index, layout)}});
}

std::optional<Match> match_byte_pointwise(const GraphView& view, OperationIndex head) {
  OperandIndex value = view.operation(head).outputs[0];
  if (!dequantiser_before(view, value)) {
    return std::nullopt;
  }
  std::vector<OperationIndex> operations;
  const auto take = [&](OperandIndex floats) -> BytePointwise::Operand {
    const std::optional<Requantiser> source = dequantiser_before(view, floats);
    if (!source) {
      return {floats};
    }
    operations.push_back(source->index);
    return {view.operation(source->index).inputs[0], source->levels};
  };
  BytePointwise work;
  const OperationIndex next = view.sole_consumer(value);
  work.kind = next && !match_sole_activation(view, value) ? binary_kind(view.operation(next))
                                                          : std::nullopt;
  if (work.kind) {
    work.inputs = {take(view.operation(next).inputs[0]), take(view.operation(next).inputs[1])};
    value = view.operation(operations.emplace_back(next)).outputs[0];
  } else {
    work.inputs[0] = take(value);
  }
  if (const auto fused = match_sole_activation(view, value)) {
    work.activation = fused->activation;
    std::ranges::copy(fused->operations, std::back_inserter(operations));
    value = view.operation(operations.back()).outputs[0];
  }
  const std::optional<Requantiser> quantiser = quantiser_after(view, value);
  if (!quantiser) {
    return std::nullopt;
  }
  work.output = {view.operation(operations.emplace_back(quantiser->index)).outputs[0],
                 quantiser->levels};
  std::ranges::sort(operations);
  return ready_match(operations,
                     [work](Scheduler& scheduler) { schedule_byte_pointwise(scheduler, work); });
}

}  // namespace stagewise::cpu
