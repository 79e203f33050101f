// LSTM and GRU in their usual forms, with constant weights. The inputs of all steps are one
// product, and each step then adds the product of its state.

#include "graph/ops/recurrent.hpp"

#include "graph/ops/reals.hpp"
#include "graph/ops/registry.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/kernels/quantise.hpp"
#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/schedule/scratch.hpp"
#include "libpipeline/backends/cpu/steps/window_product.hpp"

namespace stagewise::cpu {
namespace {

/// A matrix for each direction. `half` is which of a direction's two biases goes with `weights`.
DenseWeights pack_directions(const Tensor& weights, const Reals& biases, std::int64_t half,
                             Precision precision) {
  const Shape& shape = weights.shape();
  const Panels panels{shape[2], shape[1], tile_routines_for(precision, shape[2])};
  Tensor packed =
      allocate_tensor(ElementType::Float32, {shape[0], DenseWeights::floats_for(panels)});
  for (std::int64_t direction = 0; direction < shape[0]; ++direction) {
    float* const target = &packed.values<float>()[direction * packed.shape()[1]];
    panels.pack(&weights.values<float>()[direction * panels.depth * panels.columns], 1,
                panels.depth, nullptr, target);
    panels.pack_bias(&biases[(2 * direction + half) * panels.columns], target + panels.floats());
  }
  return {panels, packed};
}

/// Arithmetic on one item's vectors of `size` floats.
struct Gates {
  void apply(Activation::Kind kind, float* values, std::int64_t count) const {
    routines.activate({kind}, values, values, count * size);
  }
  void combine(BinaryKind kind, const float* one, const float* other, float* result,
               std::int64_t count = 1) const {
    routines.combine(kind, {one, false}, {other, false}, result, count * size);
  }

  /// `own` and `fed` hold the two products for input, output, forget and candidate.
  void lstm(float* own, float* fed, float* hidden, float* memory) const {
    float* const candidate = own + 3 * size;
    combine(BinaryKind::Add, own, fed, own, 4);
    apply(Activation::Kind::Sigmoid, own, 3);
    apply(Activation::Kind::Tanh, candidate, 1);
    combine(BinaryKind::Mul, own, candidate, candidate);
    combine(BinaryKind::Mul, own + 2 * size, memory, memory);
    combine(BinaryKind::Add, candidate, memory, memory);
    routines.activate({Activation::Kind::Tanh}, memory, hidden, size);
    combine(BinaryKind::Mul, own + size, hidden, hidden);
  }

  /// Likewise for update, reset and candidate.
  void gru(float* own, float* fed, float* hidden) const {
    float* const candidate = own + 2 * size;
    combine(BinaryKind::Add, own, fed, own, 2);
    apply(Activation::Kind::Sigmoid, own, 2);
    combine(BinaryKind::Mul, own + size, fed + 2 * size, fed);
    combine(BinaryKind::Add, fed, candidate, candidate);
    apply(Activation::Kind::Tanh, candidate, 1);
    combine(BinaryKind::Sub, hidden, candidate, hidden);
    combine(BinaryKind::Mul, own, hidden, hidden);
    combine(BinaryKind::Add, candidate, hidden, hidden);
  }

  std::int64_t size;
  PointwiseRoutines routines = pointwise_routines();
};

struct RecurrentStep {
  /// Directions go side by side where there are threads for that. Each then keeps its weights in
  /// its own core's cache, and none waits for another at every step.
  void operator()(const Frame& frame) const {
    const std::int64_t work = sizes.steps * one_step.work(sizes.batch);
    const bool is_shared =
        sizes.directions == 1 || frame.context.parallelism() > 2 * sizes.directions;
    parallel_for(frame.context, sizes.directions, is_shared ? 0 : work, [&](auto first, auto last) {
      for (std::int64_t direction = first; direction < last; ++direction) {
        run_direction(frame, direction, is_shared);
      }
    });
  }

  void run_direction(const Frame& frame, std::int64_t direction, bool is_shared) const {
    const std::int64_t width = sizes.gates * sizes.hidden;
    const Scratch own(sizes.steps * sizes.batch * width);
    const Scratch fed(sizes.batch * (width + sizes.hidden));
    const auto multiply = [&](const Product& product, const Product::Operands& operands) {
      is_shared ? product.run(operands, frame.context)
                : product.run_rows(operands, {0, std::ssize(product.row_starts)});
    };
    if (sizes.steps > 0) {
      multiply(all_steps, weights.operands(direction, frame.floats(input), nullptr, own.data()));
    }
    for (std::int64_t turn = 0; turn < sizes.steps; ++turn) {
      const float* const state = left_factor(frame, direction, fed.data() + sizes.batch * width);
      Product::Operands operands = feedback.operands(direction, state, nullptr, fed.data());
      operands.is_backward = turn % 2 == 1;
      multiply(one_step, operands);
      advance(frame, direction, sizes.is_backward(direction) ? sizes.steps - 1 - turn : turn,
              own.data(), fed.data());
    }
  }

  /// The hidden state as its product takes it, in `room` if that is narrower.
  const float* left_factor(const Frame& frame, std::int64_t direction, float* room) const {
    float* const state = frame.floats(states[0]) + sizes.state_row(direction, 0) * sizes.hidden;
    for (std::int64_t item = 0; sizes.rounds_state && item < sizes.batch; ++item) {
      round_state(state + item * sizes.hidden, reinterpret_cast<std::uint8_t*>(room));
    }
    if (feedback.panels().routines.left_per_word == 1) {
      return state;
    }
    narrowing.to_bfloat16(state, room, sizes.batch * sizes.hidden);
    return room;
  }

  /// `own` has the products of all inputs, and `fed` those of the state.
  void advance(const Frame& frame, std::int64_t direction, std::int64_t step, float* own,
               float* fed) const {
    const std::int64_t width = sizes.gates * sizes.hidden;
    const std::int64_t first = sizes.state_row(direction, 0) * sizes.hidden;
    for (std::int64_t item = 0; item < sizes.batch; ++item) {
      float* const row = own + sizes.input_row(step, item) * width;
      const std::int64_t state = first + item * sizes.hidden;
      float* const hidden = frame.floats(states[0]) + state;
      if (sizes.gates == 4) {
        gates.lstm(row, fed + item * width, hidden, frame.floats(states[1]) + state);
      } else {
        gates.gru(row, fed + item * width, hidden);
      }
      std::copy_n(hidden, sizes.hidden,
                  frame.floats(output) + sizes.output_row(step, direction, item) * sizes.hidden);
    }
  }

  /// In place, since an LSTM needs its state for nothing but the product.
  void round_state(float* state, std::uint8_t* room) const {
    const Quantisation how = dynamic_quantisation(narrowing.range_of(state, sizes.hidden));
    narrowing.quantise(how, state, room, sizes.hidden);
    narrowing.dequantise(how, room, state, sizes.hidden);
  }

  Recurrence sizes;
  DenseWeights weights;
  DenseWeights feedback;
  Product all_steps = product_of_rows(weights.panels(), sizes.steps* sizes.batch);
  Product one_step = product_of_rows(feedback.panels(), sizes.batch);
  Gates gates{sizes.hidden};
  NarrowingRoutines narrowing = narrowing_routines();
  Slot input;
  Slot output;
  /// Hidden and memory.
  std::array<Slot, 2> states;
};

void schedule_recurrent(Scheduler& scheduler, OperationIndex head, const DenseWeights& weights,
                        const DenseWeights& feedback) {
  constexpr std::size_t first_state = 5;
  const Operation& operation = scheduler.operation(head);
  RecurrentStep step{Recurrence(scheduler.call(head)), weights, feedback};
  const Recurrence& sizes = step.sizes;
  const Panels& panels = weights.panels();
  step.input =
      left_for(scheduler, panels.routines, scheduler.read(operation.inputs[0], Layout::RowMajor),
               {1, sizes.steps * sizes.batch, panels.depth});
  if (feedback.panels().routines.weights_per_word > 1) {
    scheduler.note("recurrent_bf16");
  }
  step.output = scheduler.write(operation.outputs[0], Layout::RowMajor);
  const Shape shape{sizes.directions * sizes.batch * sizes.hidden};
  for (std::size_t state = 0; state < step.states.size(); ++state) {
    const OperandIndex initial = operation.input(first_state + state);
    const Slot slot = step.states.at(state) =
        state + 1 < operation.outputs.size()
            ? scheduler.write(operation.outputs[state + 1], Layout::RowMajor)
            : scheduler.scratch(shape[0]);
    const View source = initial ? View{scheduler.read(initial, Layout::RowMajor), {1}}
                                : View{scheduler.constant(Tensor(ElementType::Float32, {})), {0}};
    scheduler.add(copy_step(shape, ElementType::Float32, {slot, {1}}, source));
  }
  scheduler.add(std::move(step));
}

/// As PyTorch exports it: no lengths, peepholes, clipping or other activations.
bool is_usual(const Call& call) {
  const Operation& operation = call.operation();
  const Attributes& attributes = operation.attributes;
  const bool is_gru = operation.is("GRU") && attributes.flag("linear_before_reset");
  const bool is_lstm = operation.is("LSTM") || operation.is("stagewise.RoundedLSTM");
  return (is_gru || (is_lstm && !attributes.flag("input_forget"))) &&
         call.type(0) == ElementType::Float32 && call.knows(1) && call.knows(2) && call.knows(3) &&
         !call.has(4) && !call.has(7) && !attributes.has("activations") &&
         !attributes.has("clip") && !attributes.flag("layout");
}

}  // namespace

std::optional<Match> match_recurrent(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  if (!is_usual(call) || call.rank(1) != 3 || call.rank(2) != 3 || call.value(1).size() == 0) {
    return std::nullopt;
  }
  // Where the input's rank is not known, nothing has checked the weights yet.
  const Fact any_input{ElementType::Float32, Shape(3, free_size)};
  find_operator(call.operation())
      ->shapes(Call(call.operation(), {&any_input, &call.fact(1), &call.fact(2),
                                       call.has(3) ? &call.fact(3) : nullptr}));
  const auto build = [call, head](Packing& packing) -> Kernel {
    const Precision precision = packing.tuning().precision;
    const Reals biases = call.has(3) ? reals_of(call.value(3)) : Reals(4 * call.shape(1)[1]);
    return [head, weights = pack_directions(call.value(1), biases, 0, precision),
            feedback = pack_directions(call.value(2), biases, 1, precision)](Scheduler& scheduler) {
      schedule_recurrent(scheduler, head, weights, feedback);
    };
  };
  return Match{{head}, build, call.operation().inputs[1]};
}

}  // namespace stagewise::cpu
