// Operators that pick elements by index.

#include "graph/ops/gather.hpp"

#include <cstring>

namespace stagewise {
namespace {

/// Indices that follow each other, and so are one copy.
struct Run {
  std::int64_t first;
  std::int64_t count;
};

std::vector<Run> runs_of(Sizes indices) {
  std::vector<Run> runs;
  for (const std::int64_t index : indices) {
    const bool continues = !runs.empty() && runs.back().first != take_fill &&
                           index == runs.back().first + runs.back().count;
    if (continues) {
      ++runs.back().count;
    } else {
      runs.push_back({index, 1});
    }
  }
  return runs;
}

void take_into(const Tensor& source, std::int64_t axis, Sizes indices, const Tensor& fill,
               std::byte* target) {
  const AxisSplit split(source.shape(), axis);
  const std::int64_t size = size_of(source.type());
  const std::int64_t slice = split.inner * size;
  const std::vector<Run> runs = runs_of(indices);
  for (std::int64_t outer = 0; outer < split.outer && slice > 0; ++outer) {
    const std::byte* const block = source.bytes().data() + outer * split.extent * slice;
    for (const Run& run : runs) {
      if (run.first != take_fill) {
        std::memcpy(target, block + run.first * slice, run.count * slice);
      } else {
        for (std::int64_t offset = 0; offset < slice; offset += size) {
          std::memcpy(target + offset, fill.bytes().data(), size);
        }
      }
      target += run.count * slice;
    }
  }
}

Integers checked_indices(const Call& call) {
  const std::int64_t size = call.shape(0)[call.axis(0)];
  Integers indices = call.integers(1);
  for (std::int64_t& index : indices) {
    index = normalise_index(index, size);
  }
  return indices;
}

Shapes gather_shape(const Call& call) {
  const std::int64_t axis = call.axis(0);
  Shape shape = call.shape(0);
  if (call.knows(1) && shape[axis] != free_size) {
    checked_indices(call);
  }
  const auto place = shape.erase(shape.begin() + axis);
  shape.insert(place, call.shape(1).begin(), call.shape(1).end());
  return {shape};
}

void evaluate_gather(const Call& call, Outputs outputs) {
  take_into(call.value(0), call.axis(0), checked_indices(call), {}, outputs[0].bytes().data());
}

}  // namespace

Tensor take(const Tensor& source, std::int64_t axis, Sizes indices, const Tensor& fill) {
  Shape shape = source.shape();
  shape[axis] = std::ssize(indices);
  Tensor result = allocate_tensor(source.type(), shape);
  take_into(source, axis, indices, fill, result.bytes().data());
  return result;
}

std::int64_t normalise_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    fail("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

Operators gather_operators() {
  return {{.type = "Gather",
           .inputs = {2},
           .types = indexed_type,
           .shapes = gather_shape,
           .evaluate = evaluate_gather}};
}

}  // namespace stagewise
