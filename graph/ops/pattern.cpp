// Operators whose elements follow from their positions: diagonals, one-hot rows and rearrangements.

#include <algorithm>
#include <numeric>

#include "graph/ops/gather.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

void evaluate_trilu(const Call& call, Outputs outputs) {
  call.require_rank(0, 2);
  const AxisSplit split(call.shape(0), call.rank(0) - 2);
  const std::int64_t diagonal = std::clamp(
      call.has(1) ? to_vector<std::int64_t>(call.scalar(1))[0] : 0, -split.extent, split.inner);
  const bool keeps_upper = call.attributes().flag("upper", true);
  const std::int64_t size = size_of(call.type(0));
  copy_bytes(call.value(0), outputs[0]);
  for (std::int64_t row = 0; row < split.outer * split.extent; ++row) {
    const auto line = outputs[0].bytes().subspan(row * split.inner * size, split.inner * size);
    const std::int64_t edge = std::clamp<std::int64_t>(
        row % split.extent + diagonal + (keeps_upper ? 0 : 1), 0, split.inner);
    std::ranges::fill(keeps_upper ? line.first(edge * size) : line.subspan(edge * size),
                      std::byte{0});
  }
}

Types eye_type(const Call& call) {
  return {
      element_type_from_code(call.attributes().integer("dtype", static_cast<int>(call.type(0))))};
}

void evaluate_eye(const Call& call, Outputs outputs) {
  call.require_rank(0, 2, 2);
  const std::int64_t diagonal = call.attributes().integer("k", 0);
  Tensor marks = allocate_tensor(ElementType::Bool, call.shape(0));
  bool* next = marks.values<bool>().data();
  for_each_position(call.shape(0), [&](Sizes place) { *next++ = place[1] - place[0] == diagonal; });
  convert_elements(marks, outputs[0]);
}

std::int64_t hot_axis(const Call& call) {
  return normalise_axis(call.attributes().integer("axis", -1), call.rank(0) + 1);
}

Shapes one_hot_shape(const Call& call) {
  call.require_shape(2, {2});
  const std::int64_t depth = call.knows(1) ? to_vector<std::int64_t>(call.scalar(1))[0] : free_size;
  if (call.knows(1) && depth < 0) {
    fail("the depth is {}", depth);
  }
  Shape shape = call.shape(0);
  shape.insert(shape.begin() + hot_axis(call), depth);
  return {shape};
}

void evaluate_one_hot(const Call& call, Outputs outputs) {
  const AxisSplit split(outputs[0].shape(), hot_axis(call));
  const std::int64_t size = size_of(call.type(2));
  gather_strided(call.value(2), 0, Strides(outputs[0].shape().size()), outputs[0]);
  std::int64_t place = 0;
  for (std::int64_t index : to_vector<std::int64_t>(call.value(0))) {
    index += index < 0 && call.opset() >= 11 ? split.extent : 0;
    if (index >= 0 && index < split.extent) {
      const std::int64_t offset =
          (place / split.inner * split.extent + index) * split.inner + place % split.inner;
      std::ranges::copy(call.value(2).bytes().subspan(size), &outputs[0].bytes()[offset * size]);
    }
    ++place;
  }
}

void evaluate_reverse(const Call& call, Outputs outputs) {
  const std::int64_t time = call.attributes().integer("time_axis", 0);
  if ((time != 0 && time != 1) || call.attributes().integer("batch_axis", 1) != 1 - time) {
    fail("time_axis and batch_axis must be 0 and 1, in either order");
  }
  call.require_rank(0, 2);
  const Shape& shape = call.shape(0);
  call.require_shape(1, {shape[1 - time]});
  const Integers lengths = call.integers(1);
  Integers rows;
  for_each_position(Sizes(shape).first(2), [&](Sizes place) {
    const std::int64_t length = lengths[place[1 - time]];
    if (length < 0 || length > shape[time]) {
      fail("a sequence's length is {}, but there are {} steps", length, shape[time]);
    }
    Integers source(place.begin(), place.end());
    source[time] = place[time] < length ? length - 1 - place[time] : place[time];
    rows.push_back(source[0] * shape[1] + source[1]);
  });
  const Tensor table = reshaped(call.value(0), {std::ssize(rows), AxisSplit(shape, 1).inner});
  copy_bytes(take(table, 0, rows), outputs[0]);
}

Shapes crop_or_pad_shape(const Call& call) {
  const Axes axes =
      call.attributes().integers("axes", memory_order(Layout::RowMajor, call.rank(0)));
  call.require_shape(1, {std::ssize(axes)});
  const Integers sizes = call.knows(1) ? call.integers(1) : Integers(axes.size(), free_size);
  if (call.knows(1)) {
    checked_byte_count(call.type(0), sizes);
  }
  Shape shape = call.shape(0);
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    shape[normalise_axis(axes[entry], call.rank(0))] = sizes[entry];
  }
  return {shape};
}

void evaluate_crop_or_pad(const Call& call, Outputs outputs) {
  Tensor result = call.value(0);
  for (std::int64_t axis = 0; axis < call.rank(0); ++axis) {
    const std::int64_t size = call.shape(0)[axis];
    Integers indices(outputs[0].shape()[axis]);
    std::iota(indices.begin(), indices.end(), (size - std::ssize(indices)) / 2);
    std::ranges::replace_if(
        indices, [=](auto index) { return index < 0 || index >= size; }, take_fill);
    result = take(result, axis, indices, Tensor(call.type(0), {}));
  }
  copy_bytes(result, outputs[0]);
}

}  // namespace

Operators pattern_operators() {
  return {
      {.type = "CenterCropPad",
       .inputs = {2},
       .types = indexed_type,
       .shapes = crop_or_pad_shape,
       .evaluate = evaluate_crop_or_pad,
       .shaping_inputs = {1}},
      {.type = "EyeLike", .types = eye_type, .evaluate = evaluate_eye},
      {.type = "OneHot",
       .inputs = {3},
       .types = [](const Call& call) { return Types{call.type(2)}; },
       .shapes = one_hot_shape,
       .evaluate = evaluate_one_hot,
       .shaping_inputs = {1}},
      {.type = "ReverseSequence",
       .inputs = {2},
       .types = indexed_type,
       .evaluate = evaluate_reverse},
      {.type = "Trilu", .inputs = {1, 2}, .types = first_type, .evaluate = evaluate_trilu},
  };
}

}  // namespace stagewise
