// Operators that repeat a tensor.

#include "graph/ops/operator.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {
namespace {

Integers counts(const Call& call) {
  Integers values = call.integers(1);
  if (!is_fixed(values)) {
    fail("the sizes {} must not be negative", list_to_string(values));
  }
  return values;
}

Shapes expand_shape(const Call& call) {
  if (call.knows(1)) {
    return {broadcast(call.shape(0), counts(call))};
  }
  const Shapes target = free_shape(element_count(call.shape(1)));
  return target.empty() ? target : Shapes{broadcast(call.shape(0), target[0])};
}

void evaluate_expand(const Call& call, Outputs outputs) {
  const Tensor& input = call.value(0);
  gather_strided(input, 0, broadcast_strides(input, outputs[0].shape().size()), outputs[0]);
}

Shapes tile_shape(const Call& call) {
  if (!call.knows(1)) {
    return free_shape(call.rank(0));
  }
  const Integers repeats = counts(call);
  Shape shape = call.shape(0);
  if (repeats.size() != shape.size()) {
    fail("the repeats {} do not fit shape {}", list_to_string(repeats), to_string(shape));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = element_count(Shape{shape[axis], repeats[axis]});
  }
  return {shape};
}

/// Each axis becomes two: the repeats, which read in place, and the input's own.
void evaluate_tile(const Call& call, Outputs outputs) {
  const Integers repeats = counts(call);
  const Strides input_strides = row_major_strides(call.shape(0));
  Shape shape;
  Strides strides;
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    shape.insert(shape.end(), {repeats[axis], call.shape(0)[axis]});
    strides.insert(strides.end(), {0, input_strides[axis]});
  }
  const StridedCopy copy(shape, row_major_strides(shape), strides, size_of(call.type(0)));
  copy(outputs[0].bytes().data(), call.value(0).bytes().data());
}

}  // namespace

Operators expand_operators() {
  return {
      {.type = "Expand",
       .inputs = {2},
       .types = first_type,
       .shapes = expand_shape,
       .evaluate = evaluate_expand,
       .shaping_inputs = {1}},
      {.type = "Tile",
       .inputs = {2},
       .types = first_type,
       .shapes = tile_shape,
       .evaluate = evaluate_tile,
       .shaping_inputs = {1}},
  };
}

}  // namespace stagewise
