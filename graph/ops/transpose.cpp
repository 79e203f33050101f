// Operators that reorder axes.

#include "graph/ops/transpose.hpp"

#include "graph/base/limits.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {

Axes transpose_order(const Call& call) {
  const Axes ascending = memory_order(Layout::RowMajor, call.rank(0));
  Axes order = call.attributes().integers("perm", {ascending.rbegin(), ascending.rend()});
  if (!std::is_permutation(order.begin(), order.end(), ascending.begin(), ascending.end())) {
    fail("{} is no order of the axes of shape {}", list_to_string(order), to_string(call.shape(0)));
  }
  return order;
}

namespace {

/// Sees `input` as having `shape`, and writes it to `output` with its axes in `order`.
void transpose(const Tensor& input, const Shape& shape, const Axes& order, Tensor& output) {
  Tensor target = reshaped(output, permute(shape, order));
  gather_strided(input, 0, permute(row_major_strides(shape), order), target);
}

Shapes transpose_shape(const Call& call) {
  return {permute(call.shape(0), transpose_order(call))};
}

void evaluate_transpose(const Call& call, Outputs outputs) {
  transpose(call.value(0), call.shape(0), transpose_order(call), outputs[0]);
}

std::int64_t block_size(const Call& call) {
  call.require_rank(0, 4, 4);
  const std::int64_t block = call.attributes().required<std::int64_t>("blocksize");
  if (block < 1 || block > limits::window_extent) {
    fail("a block size of {} is out of range", block);
  }
  return block;
}

bool is_channel_major(const Call& call) {
  return call.attributes().choice("mode", {"DCR", "CRD"}) == "CRD";
}

std::int64_t times(std::int64_t size, std::int64_t factor) {
  return element_count(Shape{size, factor});
}

std::int64_t over(std::int64_t size, std::int64_t divisor) {
  if (size != free_size && size % divisor != 0) {
    fail("a size of {} does not divide into blocks of {}", size, divisor);
  }
  return size == free_size ? free_size : size / divisor;
}

Shapes depth_to_space_shape(const Call& call) {
  const std::int64_t block = block_size(call);
  const Shape& in = call.shape(0);
  return {Shape{in[0], over(in[1], block * block), times(in[2], block), times(in[3], block)}};
}

void evaluate_depth_to_space(const Call& call, Outputs outputs) {
  const std::int64_t block = block_size(call);
  const Shape& in = call.shape(0);
  const std::int64_t channels = outputs[0].shape()[1];
  if (is_channel_major(call)) {
    transpose(call.value(0), {in[0], channels, block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3},
              outputs[0]);
  } else {
    transpose(call.value(0), {in[0], block, block, channels, in[2], in[3]}, {0, 3, 4, 1, 5, 2},
              outputs[0]);
  }
}

Shapes space_to_depth_shape(const Call& call) {
  const std::int64_t block = block_size(call);
  const Shape& in = call.shape(0);
  return {Shape{in[0], times(in[1], block * block), over(in[2], block), over(in[3], block)}};
}

void evaluate_space_to_depth(const Call& call, Outputs outputs) {
  const std::int64_t block = block_size(call);
  const Shape& in = call.shape(0);
  const Axes order = is_channel_major(call) ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
  transpose(call.value(0), {in[0], in[1], in[2] / block, block, in[3] / block, block}, order,
            outputs[0]);
}

}  // namespace

Operators transpose_operators() {
  return {
      {.type = "Transpose", .shapes = transpose_shape, .evaluate = evaluate_transpose},
      {.type = "DepthToSpace", .shapes = depth_to_space_shape, .evaluate = evaluate_depth_to_space},
      {.type = "SpaceToDepth", .shapes = space_to_depth_shape, .evaluate = evaluate_space_to_depth},
  };
}

}  // namespace stagewise
