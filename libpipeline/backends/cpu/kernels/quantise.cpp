// Between float32 and narrower types, in either layout: bytes with one scale for the whole tensor,
// and float16.

#include "libpipeline/backends/cpu/kernels/quantise.hpp"

#include <cmath>
#include <mutex>

#include "libpipeline/backends/cpu/kernels/kernels.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"

namespace stagewise::cpu {
namespace {

Step quantise_step(const QuantisationSlots& how, Slot floats, Slot bytes, std::int64_t count) {
  return [=, routines = narrowing_routines()](const Frame& frame) {
    parallel_for(frame.context, count, 1, [&](auto first, auto last) {
      routines.quantise(how.in(frame), frame.floats(floats) + first,
                        frame.elements<std::uint8_t>(bytes) + first, last - first);
    });
  };
}

void schedule_linear(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  for (const OperandIndex parameter : {operation.input(1), operation.input(2)}) {
    if (parameter && element_count(scheduler.shape(parameter)) != 1) {
      schedule_plain(scheduler, head);
      return;
    }
  }
  const bool quantises = operation.is("QuantizeLinear");
  const OperandIndex input = operation.inputs[0];
  const OperandIndex output = operation.outputs[0];
  const QuantisationSlots how(scheduler, scheduler.fact(quantises ? output : input).type,
                              operation.input(1), operation.input(2));
  const Layout layout = scheduler.layout(input);
  const Slot from = scheduler.read(input, layout);
  scheduler.add((quantises ? quantise_step : dequantise_step)(
      how, from, scheduler.write(output, layout), element_count(scheduler.shape(input))));
}

void schedule_float16_cast(Scheduler& scheduler, OperandIndex input, OperandIndex output) {
  const Layout layout = scheduler.layout(input);
  const Slot from = scheduler.read(input, layout);
  scheduler.add([from, to = scheduler.write(output, layout),
                 count = element_count(scheduler.shape(input)),
                 narrows = scheduler.fact(output).type == ElementType::Float16,
                 routines = narrowing_routines()](const Frame& frame) {
    parallel_for(frame.context, count, 1, [&](auto first, auto last) {
      narrows ? routines.to_float16(frame.floats(from) + first, frame.elements<Float16>(to) + first,
                                    last - first)
              : routines.from_float16(frame.elements<Float16>(from) + first,
                                      frame.floats(to) + first, last - first);
    });
  });
}

void schedule_dynamic(Scheduler& scheduler, OperationIndex head) {
  const Operation& operation = scheduler.operation(head);
  const Layout layout = scheduler.layout(operation.inputs[0]);
  const Slot input = scheduler.read(operation.inputs[0], layout);
  const std::int64_t count = element_count(scheduler.shape(operation.inputs[0]));
  scheduler.write(operation.outputs[1], Layout::RowMajor);
  scheduler.write(operation.outputs[2], Layout::RowMajor);
  const QuantisationSlots how(scheduler, ElementType::UInt8, operation.outputs[1],
                              operation.outputs[2]);
  scheduler.add([=, routines = narrowing_routines()](const Frame& frame) {
    Bounds range{0, 0};
    std::mutex mutex;
    parallel_for(frame.context, count, 1, [&](auto first, auto last) {
      const Bounds part = routines.range_of(frame.floats(input) + first, last - first);
      const std::lock_guard lock(mutex);
      range = {std::min(range.low, part.low), std::max(range.high, part.high)};
    });
    const Quantisation found = dynamic_quantisation(range);
    *frame.floats(how.scale) = found.scale;
    *frame.elements<std::uint8_t>(how.zero) = found.zero;
  });
  scheduler.add(quantise_step(how, input, scheduler.write(operation.outputs[0], layout), count));
}

}  // namespace

Quantisation dynamic_quantisation(Bounds range) {
  const float scale = range.high == range.low ? 1 : (range.high - range.low) / 255;
  return {scale, convert_number<std::uint8_t>(std::nearbyint(-range.low / scale))};
}

QuantisationSlots::QuantisationSlots(Scheduler& scheduler, ElementType type,
                                     OperandIndex scale_operand, OperandIndex zero_operand)
    : scale(scale_operand ? scheduler.read(scale_operand, Layout::RowMajor) : Slot()),
      zero(zero_operand ? scheduler.read(zero_operand, Layout::RowMajor) : Slot()),
      is_signed(type == ElementType::Int8) {}

Quantisation QuantisationSlots::in(const Frame& frame) const {
  const std::int32_t byte = zero ? *frame.elements<std::uint8_t>(zero) : 0;
  return {scale ? *frame.floats(scale) : 1, is_signed && byte > 127 ? byte - 256 : byte, is_signed};
}

Step dequantise_step(const QuantisationSlots& how, Slot bytes, Slot floats, std::int64_t count) {
  return [=, routines = narrowing_routines()](const Frame& frame) {
    parallel_for(frame.context, count, 1, [&](auto first, auto last) {
      routines.dequantise(how.in(frame), frame.elements<std::uint8_t>(bytes) + first,
                          frame.floats(floats) + first, last - first);
    });
  };
}

std::optional<Match> match_quantise(const GraphView& view, OperationIndex head) {
  const Call call = view.call(head);
  const Operation& operation = call.operation();
  if (operation.is("DynamicQuantizeLinear") && call.type(0) == ElementType::Float32 &&
      operation.outputs.size() == 3) {
    return ready_match({head}, [head](Scheduler& scheduler) { schedule_dynamic(scheduler, head); });
  }
  if (operation.is("Cast") &&
      std::minmax({call.type(0), view.graph().facts[operation.outputs[0]].type}) ==
          std::pair(ElementType::Float32, ElementType::Float16)) {
    return ready_match(
        {head}, [input = operation.inputs[0], output = operation.outputs[0]](Scheduler& scheduler) {
          schedule_float16_cast(scheduler, input, output);
        });
  }
  if (!operation.is("QuantizeLinear") && !operation.is("DequantizeLinear")) {
    return std::nullopt;
  }
  ElementType real = call.type(0);
  ElementType level = view.graph().facts[operation.outputs[0]].type;
  if (operation.is("DequantizeLinear")) {
    std::swap(real, level);
  }
  if (real != ElementType::Float32 || call.type(1) != real || !is_byte(level) ||
      (call.has(2) && call.type(2) != level) || call.attributes().integer("precision", 0) > 1) {
    return std::nullopt;
  }
  return ready_match({head}, [head](Scheduler& scheduler) { schedule_linear(scheduler, head); });
}

}  // namespace stagewise::cpu
