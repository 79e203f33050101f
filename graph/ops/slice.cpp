// Evenly spaced parts of a tensor.

#include "graph/ops/slice.hpp"

#include <algorithm>

#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

/// The elements that are taken from one axis.
struct AxisSlice {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

AxisSlice slice_axis(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) {
    fail("a step is 0");
  }
  if (size <= 0) {
    return {.count = size};
  }
  step = std::clamp(step, -size, size);
  start += start < 0 ? size : 0;
  end += end < 0 ? size : 0;
  start = std::clamp<std::int64_t>(start, 0, step > 0 ? size : size - 1);
  end = std::clamp<std::int64_t>(end, step > 0 ? 0 : -1, step > 0 ? size : size - 1);
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
  return {start, step, ceil_divide(distance, std::abs(step))};
}

std::vector<AxisSlice> axis_slices(const Call& call) {
  const Integers starts = call.integers(1, "starts");
  const Integers ends = call.integers(2, "ends");
  Integers axes = call.integers(3, "axes");
  axes = axes.empty() ? memory_order(Layout::RowMajor, starts.size()) : axes;
  const Integers steps = call.has(4) ? call.integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts, ends, axes and steps differ in length");
  }
  mark_axes(axes, call.rank(0));

  std::vector<AxisSlice> slices;
  for (const std::int64_t size : call.shape(0)) {
    slices.push_back({.count = size});
  }
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    AxisSlice& slice = slices[normalise_axis(axes[entry], call.rank(0))];
    slice = slice_axis(slice.count, starts[entry], ends[entry], steps[entry]);
  }
  return slices;
}

Shapes slice_shape(const Call& call) {
  if (!call.knows(1) || !call.knows(2) || !call.knows(3) || !call.knows(4)) {
    return free_shape(call.rank(0));
  }
  const Shape shape = mapped(axis_slices(call), &AxisSlice::count);
  return {shape};
}

void evaluate_slice(const Call& call, Outputs outputs) {
  Strides strides = row_major_strides(call.shape(0));
  const std::int64_t offset = apply_slices(call, strides);
  gather_strided(call.value(0), offset, strides, outputs[0]);
}

}  // namespace

std::int64_t apply_slices(const Call& call, Strides& strides) {
  const std::vector<AxisSlice> slices = axis_slices(call);
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < slices.size(); ++axis) {
    offset += slices[axis].start * strides[axis];
    strides[axis] *= slices[axis].step;
  }
  return offset;
}

Operators slice_operators() {
  return {{.type = "Slice",
           .inputs = {1, 5},
           .types = first_type,
           .shapes = slice_shape,
           .evaluate = evaluate_slice,
           .shaping_inputs = {1, 2, 3, 4}}};
}

}  // namespace stagewise
