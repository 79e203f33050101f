#include "libpipeline/backends/cpu/schedule/copy.hpp"

#include "graph/tensor/element_type.hpp"
#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/parallel.hpp"
#include "libpipeline/backends/cpu/simd/transpose.hpp"

namespace stagewise::cpu {
namespace {

using Walk = StridedWalk<2>;

/// Bands of this many rows are the parallel items, so that one large matrix is shared out too.
constexpr std::int64_t band_rows = 256;

/// For a copy whose source is contiguous along `across`, and whose target along the walk's rows.
Step transposing_step(const Walk& walk, const Walk::Axis& across, const View& target,
                      const View& source) {
  std::vector<Walk::Offsets> corners;
  Shape shape;
  std::array<Strides, 2> strides;
  for (const Walk::Axis& axis : walk.outer_axes()) {
    if (&axis != &across) {
      shape.push_back(axis.size);
      strides[0].push_back(axis.strides[0]);
      strides[1].push_back(axis.strides[1]);
    }
  }
  Walk(shape, strides).for_elements([&](Walk::Offsets offsets) {
    corners.push_back({target.offset + offsets[0], source.offset + offsets[1]});
  });

  const Transposition matrix{across.size, walk.row().size, across.strides[0],
                             walk.row().strides[1]};
  return [corners = std::move(corners), matrix, to = target.slot, from = source.slot,
          routines = transpose_routines()](const Frame& frame) {
    const std::int64_t bands = ceil_divide(matrix.rows, band_rows);
    const auto transpose_bands = [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t item = first; item < last; ++item) {
        const Walk::Offsets& corner = corners[item / bands];
        const std::int64_t row = item % bands * band_rows;
        Transposition part = matrix;
        part.rows = std::min(band_rows, matrix.rows - row);
        routines.transpose(part, frame.floats(to) + corner[0] + row * matrix.target_stride,
                           frame.floats(from) + corner[1] + row);
      }
    };
    parallel_for(frame.context, std::ssize(corners) * bands,
                 std::min(band_rows, matrix.rows) * matrix.columns, transpose_bands);
  };
}

}  // namespace

Step copy_step(Sizes shape, ElementType type, const View& target, const View& source) {
  // In the target's order, so that the writes are the sequential side.
  Axes order = memory_order(Layout::RowMajor, shape.size());
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](auto axis) { return target.strides[axis]; });
  const std::int64_t size = size_of(type);
  const StridedCopy copy(permute(shape, order), permute(target.strides, order),
                         permute(source.strides, order), size);

  const Walk& walk = copy.walk();
  if (size == sizeof(float) && walk.rows() > 0 && walk.row().strides[0] == 1 &&
      walk.row().strides[1] > 1) {
    for (const Walk::Axis& axis : walk.outer_axes()) {
      if (axis.strides[1] == 1) {
        return transposing_step(walk, axis, target, source);
      }
    }
  }
  return [copy, target, source, size](const Frame& frame) {
    parallel_for(frame.context, copy.walk().rows(), copy.walk().row().size,
                 [&](auto first, auto last) {
                   copy.copy_rows(frame.bytes(target.slot) + target.offset * size,
                                  frame.bytes(source.slot) + source.offset * size, first, last);
                 });
  };
}

}  // namespace stagewise::cpu
