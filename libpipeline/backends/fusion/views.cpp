#include "libpipeline/backends/fusion/views.hpp"

#include <algorithm>

#include "graph/ops/gather.hpp"
#include "graph/ops/registry.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/tensor/strided.hpp"

namespace stagewise {

namespace {

/// Strides under which the same elements in the same order have another shape, if there are any.
std::optional<Strides> restrided(const Shape& from, const Strides& strides, const Shape& to) {
  if (element_count(from) == 0) {
    return row_major_strides(to);
  }
  const StridedWalk<1> walk(from, {strides});
  std::vector runs = walk.outer_axes();
  runs.push_back(walk.row());
  Strides result(to.size());
  for (std::size_t axis = to.size(); axis-- > 0;) {
    auto& run = runs.back();
    if (run.size % to[axis] != 0) {
      return std::nullopt;
    }
    result[axis] = std::exchange(run.strides[0], run.strides[0] * to[axis]);
    run.size /= to[axis];
    if (run.size == 1 && runs.size() > 1) {
      runs.pop_back();
    }
  }
  return result;
}

std::vector<Strided> gathered(const Call& call, Strided source) {
  const std::int64_t axis = call.axis(0);
  Integers indices = call.knows(1) && call.rank(1) <= 1 ? call.integers(1) : Integers();
  for (std::int64_t& entry : indices) {
    entry = normalise_index(entry, call.shape(0)[axis]);
  }
  const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [=](std::int64_t one, std::int64_t next) { return next - one != step; };
  if (indices.empty() || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) {
    return {};
  }
  source.offset += indices[0] * std::exchange(source.strides[axis], step * source.strides[axis]);
  if (call.rank(1) == 0) {
    source.strides.erase(source.strides.begin() + axis);
  }
  return {source};
}

}  // namespace

bool may_be_view(const Operation& operation) {
  constexpr std::array others{"Expand", "Gather", "Slice", "Split", "Transpose"};
  return (find_operator(operation)->data_use == DataUse::Views && operation.outputs.size() == 1) ||
         std::ranges::count(others, operation.type) > 0;
}

std::vector<Strided> views_of(const Operation& operation, const Facts& facts, Strided source) {
  const Call call(operation, facts);
  const Shape& shape = *facts[operation.outputs[0]].shape;
  if (operation.is("Gather")) {
    return gathered(call, source);
  }
  if (operation.is("Split")) {
    const std::int64_t axis = call.axis(0);
    std::vector<Strided> parts;
    for (const OperandIndex output : operation.outputs) {
      parts.push_back(source);
      source.offset += (*facts[output].shape)[axis] * source.strides[axis];
    }
    return parts;
  }
  if (operation.is("Transpose")) {
    source.strides = permute(source.strides, transpose_order(call));
  } else if (operation.is("Slice")) {
    source.offset += apply_slices(call, source.strides);
  } else if (operation.is("Expand")) {
    source.strides = broadcast_strides(call.shape(0), source.strides, shape.size());
  } else if (const auto strides = restrided(call.shape(0), source.strides, shape)) {
    source.strides = *strides;
  } else {
    return {};
  }
  return {source};
}

}  // namespace stagewise
