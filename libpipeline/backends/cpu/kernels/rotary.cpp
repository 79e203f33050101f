// RotaryEmbedding. It reads its heads where they lie.

#include "graph/ops/rotary.hpp"

#include "graph/ops/gather.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"

namespace stagewise::cpu {
namespace {

/// The two numbers of a pair are `gap` apart, and pairs are `Step` apart.
template <std::int64_t Step>
void turn_pairs(const float* __restrict head, const float* __restrict cosines,
                const float* __restrict sines, std::int64_t pairs, std::int64_t gap,
                float* __restrict turned) {
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    turned[Step * pair] = cosines[pair] * head[Step * pair] - sines[pair] * head[Step * pair + gap];
  }
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    turned[Step * pair + gap] =
        sines[pair] * head[Step * pair] + cosines[pair] * head[Step * pair + gap];
  }
}

struct RotaryStep {
  void operator()(const Frame& frame) const {
    const std::int64_t pairs = sizes.pairs;
    const auto turn = sizes.is_interleaved ? turn_pairs<2> : turn_pairs<1>;
    const auto row_of = [&](std::int64_t token) {
      const std::int64_t own = token % known_tokens;
      return positions ? within(*operation,
                                [&] {
                                  return normalise_index(
                                      frame.elements<std::int64_t>(positions)[own], table_rows);
                                })
                       : own;
    };
    parallel_for(frame.context, tokens, 2 * sizes.heads * sizes.width, [&](auto first, auto last) {
      for (std::int64_t token = first; token < last; ++token) {
        const std::int64_t angles = row_of(token) * pairs;
        for (std::int64_t head = 0; head < sizes.heads; ++head) {
          const std::array place{token / sizes.steps, head, token % sizes.steps};
          const float* const source =
              frame.floats(input.slot) + input.offset + offset_of(place, input.strides);
          float* const target = frame.floats(output) + (token * sizes.heads + head) * sizes.width;
          turn(source, frame.floats(cosines) + angles, frame.floats(sines) + angles, pairs,
               sizes.is_interleaved ? 1 : pairs, target);
          std::copy(source + 2 * pairs, source + sizes.width, target + 2 * pairs);
        }
      }
    });
  }

  const Operation* operation;
  Rotation sizes;
  std::int64_t tokens;
  /// How many have a position or angles of their own: all, or those of one row of the batch.
  std::int64_t known_tokens;
  std::int64_t table_rows;
  /// As [batch, heads, steps, width].
  View input;
  Slot cosines;
  Slot sines;
  Slot positions;
  /// As [batch, steps, heads, width].
  Slot output;
};

void schedule_rotary(Scheduler& scheduler, OperationIndex head) {
  const Call call = scheduler.call(head);
  const Operation& operation = call.operation();
  const Rotation sizes(call);
  const std::int64_t batch = call.shape(0)[0];
  const Shape& table = call.shape(1);
  const Shape known =
      call.has(3) ? call.shape(3) : Shape(table.begin(), table.end() - (table.empty() ? 0 : 1));
  if (call.shape(2) != table || call.rank(1) != (call.has(3) ? 2 : 3) ||
      table.back() != sizes.pairs ||
      (known != Shape{batch, sizes.steps} && known != Shape{1, sizes.steps})) {
    schedule_plain(scheduler, head);
    return;
  }
  const auto read = [&](std::size_t input) {
    return call.has(input) ? scheduler.read(operation.inputs[input], Layout::RowMajor) : Slot();
  };
  View input = scheduler.elements(operation.inputs[0]);
  input = input.strides.back() == 1 ? input : View{read(0), row_major_strides(call.shape(0))};
  input.strides =
      sizes.is_packed ? Strides{input.strides[0], sizes.width, input.strides[1], 1} : input.strides;
  const std::int64_t line = sizes.heads * sizes.width;
  const Slot output = scheduler.scratch(batch * sizes.steps * line);
  scheduler.add(RotaryStep{&operation, sizes, batch * sizes.steps, element_count(known), table[0],
                           input, read(1), read(2), read(3), output});
  scheduler.defer(operation.outputs[0],
                  {output, sizes.is_packed ? row_major_strides(call.shape(0))
                                           : Strides{sizes.steps * line, sizes.width, line, 1}});
}

}  // namespace

std::optional<Match> match_rotary(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!call.operation().is("RotaryEmbedding") || !view.is_float(head) ||
      call.type(1) != ElementType::Float32 || call.type(2) != ElementType::Float32 ||
      (call.has(3) && call.type(3) != ElementType::Int64)) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_rotary(scheduler, head); });
}

}  // namespace stagewise::cpu
