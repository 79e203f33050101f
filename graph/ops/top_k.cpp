// TopK.

#include <algorithm>

#include "graph/ops/inference.hpp"

namespace stagewise {
namespace {

Shapes top_k_shape(const Call& call) {
  Shape shape = call.shape(0);
  std::int64_t& size = shape[call.axis(-1)];
  if (!call.knows(1)) {
    size = free_size;
    return {shape};
  }
  const std::int64_t count = call.has(1) ? to_vector<std::int64_t>(call.scalar(1))[0]
                                         : call.attributes().required<std::int64_t>("k");
  if (count < 0 || (size != free_size && count > size)) {
    fail("k is {}, but the input has shape {}", count, to_string(shape));
  }
  size = count;
  return {shape};
}

/// Of equal values the first comes first, and NaN counts as the largest.
template <typename Number>
void rank_line(std::vector<std::pair<Number, std::int64_t>>& line, std::int64_t count,
               bool largest) {
  const auto precedes = [largest](const auto& one, const auto& other) {
    if (one.first < other.first || one.first > other.first) {
      return (one.first > other.first) == largest;
    }
    return std::isnan(one.first) == std::isnan(other.first) ? one.second < other.second
                                                            : std::isnan(one.first) == largest;
  };
  std::nth_element(line.begin(), line.begin() + count - 1, line.end(), precedes);
  std::sort(line.begin(), line.begin() + count, precedes);
}

/// Fills `indices`, from the values as the widest type of their kind.
template <typename Number>
void rank_all(const Call& call, Tensor& indices) {
  const Tensor wide = converted(call.value(0), element_type_of<Number>);
  const std::span<const Number> values = wide.values<Number>();
  const AxisSplit split(call.shape(0), call.axis(-1));
  const std::int64_t count = indices.shape()[call.axis(-1)];
  std::vector<std::pair<Number, std::int64_t>> line(split.extent);
  for (std::int64_t number = 0; number < split.outer * split.inner; ++number) {
    const std::int64_t outer = number / split.inner;
    const std::int64_t inner = number % split.inner;
    for (std::int64_t index = 0; index < split.extent; ++index) {
      line[index] = {values[(outer * split.extent + index) * split.inner + inner], index};
    }
    rank_line(line, count, call.attributes().flag("largest", true));
    std::int64_t* const first =
        &indices.values<std::int64_t>()[outer * count * split.inner + inner];
    for (std::int64_t place = 0; place < count; ++place) {
      first[place * split.inner] = line[place].second;
    }
  }
}

void evaluate_top_k(const Call& call, Outputs outputs) {
  Tensor indices =
      outputs.size() > 1 ? outputs[1] : allocate_tensor(ElementType::Int64, outputs[0].shape());
  if (call.type(0) == ElementType::UInt64) {
    rank_all<std::uint64_t>(call, indices);
  } else if (call.type(0) == ElementType::Int64) {
    rank_all<std::int64_t>(call, indices);
  } else {
    rank_all<double>(call, indices);
  }
  copy_bytes(
      evaluate_operator("GatherElements", {call.value(0), indices}, {{"axis", call.axis(-1)}}),
      outputs[0]);
}

}  // namespace

Operators top_k_operators() {
  return {{.type = "TopK",
           .inputs = {1, 2},
           .outputs = {1, 2},
           .types = values_and_indices,
           .shapes = top_k_shape,
           .evaluate = evaluate_top_k,
           .shaping_inputs = {1}}};
}

}  // namespace stagewise
