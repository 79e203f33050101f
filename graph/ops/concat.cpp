// Joining tensors along an axis, and parting them.

#include <algorithm>

#include "graph/ops/operator.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

Shapes concat_shape(const Call& call) {
  const std::int64_t axis = call.axis(1);
  Shape shape = call.shape(0);
  for (std::size_t input = 1; input < call.input_count(); ++input) {
    Shape part = call.shape(input);
    if (part.size() == shape.size()) {
      // The other sizes of a part that adds nothing, such as an empty cache, need not fit.
      if (shape[axis] == 0 && part[axis] != 0) {
        shape = part;
        continue;
      }
      if (part[axis] == 0 && shape[axis] != 0) {
        continue;
      }
      const bool known = shape[axis] != free_size && part[axis] != free_size;
      shape[axis] = part[axis] = known ? shape[axis] + part[axis] : free_size;
    }
    if (!compatible(shape, part)) {
      fail("cannot join shapes {} and {} along axis {}", to_string(call.shape(0)),
           to_string(call.shape(input)), axis);
    }
    std::ranges::transform(shape, part, shape.begin(), std::ranges::max);
  }
  return {shape};
}

void evaluate_concat(const Call& call, Outputs outputs) {
  const std::int64_t axis = call.axis(1);
  const std::int64_t size = size_of(call.type(0));
  const Strides strides = row_major_strides(outputs[0].shape());
  std::byte* target = outputs[0].bytes().data();
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    const Shape& shape = call.shape(input);
    const StridedCopy copy(shape, strides, row_major_strides(shape), size);
    copy(target, call.value(input).bytes().data());
    target += shape[axis] * strides[axis] * size;
  }
}

Integers split_lengths(const Call& call, std::int64_t whole) {
  const std::int64_t parts = std::ssize(call.operation().outputs);
  Integers lengths = call.knows(1) ? call.integers(1, "split") : Integers();
  if (lengths.empty()) {
    if (!call.knows(1) || whole == free_size) {
      lengths.assign(parts, free_size);
      return lengths;
    }
    // Only with "num_outputs" may the last part be shorter.
    const bool uneven = call.attributes().has("num_outputs");
    lengths.assign(parts, ceil_divide(whole, parts));
    lengths.back() = uneven ? whole - lengths[0] * (parts - 1) : lengths[0];
  }

  const auto total =
      sum_of<double>(lengths, [&](std::int64_t length) { return static_cast<double>(length); });
  if (std::ssize(lengths) != parts || !is_fixed(lengths) ||
      (whole != free_size && total != static_cast<double>(whole))) {
    fail("cannot split shape {} into {} outputs of lengths {}", to_string(call.shape(0)), parts,
         list_to_string(lengths));
  }
  return lengths;
}

Shapes split_shapes(const Call& call) {
  const std::int64_t axis = call.axis(0);
  Shapes shapes;
  for (const std::int64_t length : split_lengths(call, call.shape(0)[axis])) {
    shapes.push_back(call.shape(0));
    shapes.back()[axis] = length;
  }
  return shapes;
}

void evaluate_split(const Call& call, Outputs outputs) {
  const std::int64_t axis = call.axis(0);
  const Strides strides = row_major_strides(call.shape(0));
  std::int64_t offset = 0;
  for (Tensor& output : outputs) {
    gather_strided(call.value(0), offset, strides, output);
    offset += output.shape()[axis] * strides[axis];
  }
}

}  // namespace

Operators concat_operators() {
  return {
      {.type = "Concat",
       .inputs = {1, any_number},
       .shapes = concat_shape,
       .evaluate = evaluate_concat},
      {.type = "Split",
       .inputs = {1, 2},
       .outputs = {1, any_number},
       .types = first_type,
       .shapes = split_shapes,
       .evaluate = evaluate_split,
       .shaping_inputs = {1}},
  };
}

}  // namespace stagewise
