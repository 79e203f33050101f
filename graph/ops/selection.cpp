// Operators that keep as many elements as the data says.

#include <algorithm>
#include <numeric>

#include "graph/ops/gather.hpp"

namespace stagewise {
namespace {

/// A scalar counts as a vector of one.
Shapes non_zero_shape(const Call& call) {
  return {Shape{std::max<std::int64_t>(call.rank(0), 1), free_size}};
}

std::vector<Tensor> produce_non_zero(const Call& call, const RunBody& /*run_body*/) {
  const Tensor marks = converted(call.value(0), ElementType::Bool);
  const std::span<const bool> is_set = marks.values<bool>();
  const Shape shape = call.rank(0) > 0 ? call.shape(0) : Shape{1};
  const std::int64_t count = std::ranges::count(is_set, true);
  Tensor result = allocate_tensor(ElementType::Int64, {std::ssize(shape), count});
  std::int64_t* column = result.values<std::int64_t>().data();
  const bool* next = is_set.data();
  for_each_position(shape, [&](Sizes position) {
    if (*next++) {
      for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        column[axis * count] = position[axis];
      }
      ++column;
    }
  });
  return {result};
}

/// The input and the axis to pick along: without the attribute, the flattened input.
std::pair<Tensor, std::int64_t> source_of(const Call& call) {
  if (call.attributes().has("axis")) {
    return {call.value(0), call.axis(0)};
  }
  return {reshaped(call.value(0), {call.value(0).size()}), 0};
}

Shape picked_shape(const Call& call) {
  if (!call.attributes().has("axis")) {
    return {free_size};
  }
  Shape shape = call.shape(0);
  shape[call.axis(0)] = free_size;
  return shape;
}

Types compress_type(const Call& call) {
  call.require_kind(1, NumberKind::Boolean);
  return first_type(call);
}

std::vector<Tensor> produce_compress(const Call& call, const RunBody& /*run_body*/) {
  const auto [source, axis] = source_of(call);
  const std::span<const bool> is_kept = call.value(1).values<bool>();
  Integers indices;
  for (std::int64_t index = 0; index < std::min(std::ssize(is_kept), source.shape()[axis]);
       ++index) {
    if (is_kept[index]) {
      indices.push_back(index);
    }
  }
  return {take(source, axis, indices)};
}

/// Orders the slices along an axis by their elements in turn. NaN is last, and equals itself.
std::function<bool(std::int64_t, std::int64_t)> slice_order(const Tensor& source,
                                                            std::int64_t axis) {
  std::function<bool(std::int64_t, std::int64_t)> order;
  visit_type(source.type(), [&]<typename T>() {
    order = [values = source.values<T>(), split = AxisSplit(source.shape(), axis)](
                std::int64_t one, std::int64_t other) {
      for (std::int64_t place = 0; place < split.outer * split.inner; ++place) {
        const std::int64_t start =
            place / split.inner * split.extent * split.inner + place % split.inner;
        const Arithmetic<T> first = values[start + one * split.inner];
        const Arithmetic<T> second = values[start + other * split.inner];
        if (first != second && !(std::isnan(first) && std::isnan(second))) {
          return first < second || std::isnan(second);
        }
      }
      return false;
    };
  });
  return order;
}

std::vector<Tensor> produce_unique(const Call& call, const RunBody& /*run_body*/) {
  const auto [source, axis] = source_of(call);
  const auto precedes = slice_order(source, axis);
  Integers sorted(source.shape()[axis]);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, precedes);

  std::vector<Integers> groups;
  for (const std::int64_t index : sorted) {
    if (groups.empty() || precedes(groups.back()[0], index)) {
      groups.emplace_back();
    }
    groups.back().push_back(index);
  }
  if (!call.attributes().flag("sorted", true)) {
    std::ranges::sort(groups);
  }
  Integers firsts;
  Integers inverse(sorted.size());
  Integers counts;
  for (const Integers& group : groups) {
    for (const std::int64_t index : group) {
      inverse[index] = std::ssize(firsts);
    }
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  const auto as_tensor = [](const Integers& list) { return Tensor::of({std::ssize(list)}, list); };
  return {take(source, axis, firsts), as_tensor(firsts), as_tensor(inverse), as_tensor(counts)};
}

}  // namespace

Operators selection_operators() {
  return {
      {.type = "Compress",
       .inputs = {2},
       .types = compress_type,
       .shapes = [](const Call& call) { return Shapes{picked_shape(call)}; },
       .produce = produce_compress},
      {.type = "NonZero",
       .types = index_type,
       .shapes = non_zero_shape,
       .produce = produce_non_zero},
      {.type = "Unique",
       .outputs = {1, 4},
       .types = values_and_indices,
       .shapes =
           [](const Call& call) {
             return Shapes{picked_shape(call), Shape{free_size}};
           },
       .produce = produce_unique},
  };
}

}  // namespace stagewise
