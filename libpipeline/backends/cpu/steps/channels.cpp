#include "libpipeline/backends/cpu/steps/channels.hpp"

#include <algorithm>

#include <numeric>

namespace stagewise::cpu {
namespace {

constexpr std::int64_t least_channels = 16;

RowStep rows_of(const Shape& shape, Slot input, Slot output) {
  const std::int64_t floats = element_count(Sizes(shape).subspan(3)) * shape[1];
  return {input, output, shape[0], {.input = shape[2], .output = shape[2]}, floats, floats, floats};
}

}  // namespace

bool is_image(const Scheduler& scheduler, OperandIndex operand) {
  const Shape& shape = scheduler.shape(operand);
  return scheduler.fact(operand).type == ElementType::Float32 && shape.size() == 4 &&
         shape[1] >= least_channels && scheduler.layout(operand) == Layout::ChannelsLast;
}

void schedule_channel_scaling(Scheduler& scheduler, OperandIndex image, const View& scales,
                              const View& shifts, OperandIndex output,
                              const Activation& activation) {
  Shape shape = scheduler.shape(image);
  if (shape.size() == 3) {
    // Rows of a few pixels, since one pixel is too short a row.
    const std::int64_t width = std::gcd(shape[2], 120);
    shape = {shape[0], shape[1], shape[2] / width, width};
  }
  const Slot input = scheduler.read(image, Layout::ChannelsLast);
  RowStep step = rows_of(shape, input, scheduler.write(output, Layout::ChannelsLast));
  step.make_row = [=, routines = pointwise_routines()](const Frame& frame, const Rows& rows,
                                                       std::int64_t row, float* target) {
    routines.scale_pixels(rows.at(row),
                          frame.floats(scales.slot) + row / shape[2] * scales.strides[0],
                          frame.floats(shifts.slot) + row / shape[2] * shifts.strides[0],
                          activation.bounds, target, rows.floats / shape[1], shape[1]);
    if (activation.kind != Activation::Kind::Clamp) {
      routines.activate(activation, target, target, rows.floats);
    }
  };
  scheduler.add_rows(std::move(step));
}

bool schedule_channel_gate(Scheduler& scheduler, std::array<OperandIndex, 2> factors,
                           OperandIndex output, const Activation& activation) {
  const Shape& shape = scheduler.shape(output);
  if (scheduler.shape(factors[0]) != shape) {
    std::swap(factors[0], factors[1]);
  }
  if (scheduler.shape(factors[0]) != shape || !is_image(scheduler, factors[0])) {
    return false;
  }
  const Shape gate = broadcast(scheduler.shape(factors[1]), Shape(4, 1));
  if (gate != Shape{gate[0], shape[1], 1, 1}) {
    return false;
  }
  // Adding minus zero changes no number.
  const Slot shifts = scheduler.constant(Tensor::of({shape[1]}, std::vector(shape[1], -0.0F)));
  const View scales{scheduler.read(factors[1], Layout::RowMajor), {gate[0] > 1 ? shape[1] : 0, 1}};
  schedule_channel_scaling(scheduler, factors[0], scales, {shifts, {0, 1}}, output, activation);
  return true;
}

bool schedule_channel_concat(Scheduler& scheduler, const Operation& concat) {
  if (!std::ranges::all_of(concat.inputs, [&](auto input) { return is_image(scheduler, input); })) {
    return false;
  }
  std::vector<std::pair<View, std::int64_t>> parts;
  for (const OperandIndex input : concat.inputs) {
    const View elements = scheduler.elements(input);
    parts.emplace_back(elements.strides[1] == 1 ? elements : scheduler.view(input),
                       scheduler.shape(input)[1]);
  }
  const Shape& shape = scheduler.shape(concat.outputs[0]);
  RowStep step = rows_of(shape, {}, scheduler.write(concat.outputs[0], Layout::ChannelsLast));
  step.make_row = [=](const Frame& frame, const Rows&, std::int64_t row, float* target) {
    for (const auto& [part, channels] : parts) {
      const float* const source = frame.floats(part.slot) + part.offset +
                                  row / shape[2] * part.strides[0] +
                                  row % shape[2] * part.strides[2];
      for (std::int64_t x = 0; x < shape[3]; ++x) {
        std::copy_n(source + x * part.strides[3], channels, target + x * shape[1]);
      }
      target += channels;
    }
  };
  scheduler.add_rows(std::move(step));
  return true;
}

}  // namespace stagewise::cpu
