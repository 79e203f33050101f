// Layer normalisation, as one operator or spelled out as exporters do before opset 17.

#include "graph/ops/normalisation.hpp"
#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/parallel.hpp"
#include "libpipeline/backends/cpu/simd/reduction.hpp"

namespace stagewise::cpu {
namespace {

struct LayerNorm {
  std::vector<OperationIndex> operations;
  OperandIndex input;
  /// Either may be absent.
  OperandIndex scale;
  OperandIndex shift;
  /// The first of the normalised axes.
  std::int64_t axis = -1;
  float epsilon = 0;
};

/// Whether a parameter has one number for each element of a line, and adds no axis.
bool fits(const Shape& parameter, const Shape& input, Sizes line) {
  const Shape full = broadcast(parameter, Shape(line.size(), 1));
  return full.size() <= input.size() && element_count(full) == element_count(line) &&
         std::ranges::equal(Sizes(full).last(line.size()), line);
}

void schedule_layer_norm(Scheduler& scheduler, const LayerNorm& norm) {
  const Shape& shape = scheduler.shape(norm.input);
  const Sizes line = Sizes(shape).subspan(normalise_axis(norm.axis, std::ssize(shape)));
  for (const OperandIndex parameter : {norm.scale, norm.shift}) {
    if (parameter && !fits(scheduler.shape(parameter), shape, line)) {
      for (const OperationIndex operation : norm.operations) {
        schedule_plain(scheduler, operation);
      }
      return;
    }
  }

  const std::int64_t length = element_count(line);
  const auto read = [&](OperandIndex parameter, float neutral) {
    return parameter ? scheduler.read(parameter, Layout::RowMajor)
                     : scheduler.constant(Tensor::of({length}, std::vector(length, neutral)));
  };
  const Slot scale = read(norm.scale, 1);
  const Slot shift = read(norm.shift, 0);
  const Slot input = scheduler.read(norm.input, Layout::RowMajor);
  const Slot output =
      scheduler.write(scheduler.operation(norm.operations.back()).outputs[0], Layout::RowMajor);
  scheduler.add([=, lines = element_count(shape) / length, epsilon = norm.epsilon,
                 routines = reduction_routines()](const Frame& frame) {
    parallel_for(frame.context, lines, 2 * length, [&](auto first, auto last) {
      for (std::int64_t at = first * length; at < last * length; at += length) {
        routines.layer_norm(frame.floats(input) + at, frame.floats(scale), frame.floats(shift),
                            epsilon, frame.floats(output) + at, length);
      }
    });
  });
}

bool is_mean_of_last_axis(const GraphView& view, OperationIndex index) {
  const Call call = view.call(index);
  if (!call.operation().is("ReduceMean") || !call.knows(1) ||
      !call.attributes().flag("keepdims", true)) {
    return false;
  }
  const Integers axes = call.integers(1, "axes");
  return axes == Integers{-1} || (call.fact(0).shape && axes == Integers{call.rank(0) - 1});
}

/// d = x - mean(x); d / sqrt(mean(d * d) + epsilon), and then perhaps * scale and + shift.
std::optional<LayerNorm> match_spelled_out(const GraphView& view, OperationIndex head) {
  if (!is_mean_of_last_axis(view, head)) {
    return std::nullopt;
  }
  LayerNorm norm{.operations = {head}, .input = view.operation(head).inputs[0]};
  const auto last = [&]() -> const Operation& { return view.operation(norm.operations.back()); };
  // Takes the next operation, and gives its other input.
  const auto follow = [&](std::string_view type) -> std::optional<OperandIndex> {
    const OperandIndex value = last().outputs[0];
    const OperationIndex next = view.sole_consumer(value);
    if (!next || !view.operation(next).is(type)) {
      return std::nullopt;
    }
    norm.operations.push_back(next);
    return other_input(last(), value);
  };

  if (follow("Sub") != norm.input || last().inputs[0] != norm.input) {
    return std::nullopt;
  }
  const OperandIndex deviation = last().outputs[0];
  if (view.consumers(deviation).empty() || !view.is_float(view.consumers(deviation).front())) {
    return std::nullopt;
  }
  norm.operations.push_back(view.consumers(deviation).front());
  const bool squares = last().is("Pow") ? view.scalar(last().input(1), deviation) == 2.0F
                                        : last().is("Mul") && last().input(1) == deviation;
  if (!squares || last().inputs[0] != deviation || !follow("ReduceMean") ||
      !is_mean_of_last_axis(view, norm.operations.back())) {
    return std::nullopt;
  }
  const auto epsilon = view.scalar(follow("Add").value_or(OperandIndex()), deviation);
  if (!epsilon || !follow("Sqrt") || follow("Div") != deviation || last().inputs[0] != deviation ||
      !view.stays_within(deviation, norm.operations)) {
    return std::nullopt;
  }
  norm.epsilon = *epsilon;

  const auto follow_constant = [&](std::string_view type) {
    const std::optional<OperandIndex> other = follow(type);
    if (other && view.graph().constant(*other) == nullptr) {
      norm.operations.pop_back();
      return OperandIndex();
    }
    return other.value_or(OperandIndex());
  };
  norm.scale = follow_constant("Mul");
  norm.shift = follow_constant("Add");
  return norm;
}

}  // namespace

std::optional<Match> match_layer_norm(const GraphView& view, OperationIndex head) {
  if (!view.is_float(head)) {
    return std::nullopt;
  }
  const Operation& operation = view.operation(head);
  const std::optional<LayerNorm> norm = operation.is("LayerNormalization")
                                            ? LayerNorm{{head},
                                                        operation.input(0),
                                                        operation.input(1),
                                                        operation.input(2),
                                                        operation.attributes.integer("axis", -1),
                                                        epsilon_of(operation)}
                                            : match_spelled_out(view, head);
  if (!norm) {
    return std::nullopt;
  }
  return ready_match(norm->operations,
                     [norm](Scheduler& scheduler) { schedule_layer_norm(scheduler, *norm); });
}

}  // namespace stagewise::cpu
