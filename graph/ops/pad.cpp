// Padding, and cropping by negative pads.

#include "graph/ops/pad.hpp"

#include <algorithm>

#include "graph/base/limits.hpp"
#include "graph/ops/gather.hpp"

namespace stagewise {
namespace {

Shapes pad_shape(const Call& call) {
  pad_mode(call);
  if (!call.knows(1) || !call.knows(3)) {
    return free_shape(call.rank(0));
  }
  const std::vector<Padding> pads = paddings(call);
  Shape shape = call.shape(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != free_size) {
      shape[axis] += pads[axis].before + pads[axis].after;
      if (shape[axis] < 0) {
        fail("the pads remove more than axis {} of shape {} holds", axis, to_string(call.shape(0)));
      }
    }
  }
  return {shape};
}

/// Where a position outside 0 to `size - 1` reads from.
std::int64_t fold_back(std::string_view mode, std::int64_t position, std::int64_t size) {
  if (size <= 0) {
    fail("an empty axis cannot be padded in mode {}", quote(mode));
  }
  if (mode == "edge" || size == 1) {
    return std::clamp<std::int64_t>(position, 0, size - 1);
  }
  const std::int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

/// Negative pads crop first, and what is left is padded.
Integers source_indices(std::string_view mode, std::int64_t size, Padding padding) {
  const std::int64_t first = std::max<std::int64_t>(-padding.before, 0);
  const std::int64_t last = size + std::min<std::int64_t>(padding.after, 0);
  Integers indices;
  for (std::int64_t position = -padding.before; position < size + padding.after; ++position) {
    if (position >= first && position < last) {
      indices.push_back(position);
    } else if (mode == "constant") {
      indices.push_back(take_fill);
    } else {
      indices.push_back(first + fold_back(mode, position - first, last - first));
    }
  }
  return indices;
}

void evaluate_pad(const Call& call, Outputs outputs) {
  const Tensor fill = pad_filler(call);
  const std::vector<Padding> pads = paddings(call);
  Tensor result = call.value(0);
  for (std::int64_t axis = call.rank(0) - 1; axis >= 0; --axis) {
    if (pads[axis].before != 0 || pads[axis].after != 0) {
      const Integers indices = source_indices(pad_mode(call), call.shape(0)[axis], pads[axis]);
      result = take(result, axis, indices, fill);
    }
  }
  copy_bytes(result, outputs[0]);
}

}  // namespace

std::string_view pad_mode(const Call& call) {
  return call.attributes().choice("mode", {"constant", "reflect", "edge", "wrap"});
}

std::vector<Padding> paddings(const Call& call) {
  const Integers pads = call.integers(1, call.opset() < 2 ? "paddings" : "pads");
  const Axes axes = call.has(3) ? call.integers(3) : memory_order(Layout::RowMajor, call.rank(0));
  const auto is_sane = [](std::int64_t pad) {
    return pad >= -limits::tensor_bytes && pad <= limits::tensor_bytes;
  };
  if (pads.size() != 2 * axes.size() || !std::ranges::all_of(pads, is_sane)) {
    fail("the pads {} do not fit shape {}", list_to_string(pads), to_string(call.shape(0)));
  }
  std::vector<Padding> result(call.rank(0));
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    result[normalise_axis(axes[entry], call.rank(0))] = {pads[entry], pads[axes.size() + entry]};
  }
  return result;
}

Tensor pad_filler(const Call& call) {
  const bool has_fill = call.has(2) && call.value(2).size() > 0;
  return converted(has_fill ? reshaped(call.scalar(2), {})
                            : Tensor::of<float>({}, {call.attributes().number("value", 0)}),
                   call.type(0));
}

Operators pad_operators() {
  return {{.type = "Pad",
           .inputs = {1, 4},
           .types = first_type,
           .shapes = pad_shape,
           .evaluate = evaluate_pad,
           .shaping_inputs = {1, 3}}};
}

}  // namespace stagewise
