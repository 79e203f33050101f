#pragma once

#include <array>

#include "graph/base/limits.hpp"
#include "graph/tensor/shape.hpp"

/// Walking and copying arrays of any strides, for operators that move data.
namespace stagewise {

/// Walks several strided arrays of one shape together, a row at a time. Axes that every array
/// steps through evenly are merged first, so rows are as long as they can be.
template <std::size_t Arrays>
class StridedWalk {
 public:
  /// One number for each array, in elements.
  using Offsets = std::array<std::int64_t, Arrays>;

  struct Axis {
    std::int64_t size;
    Offsets strides;
  };

  StridedWalk(Sizes shape, const std::array<Strides, Arrays>& strides) {
    for (std::size_t position = 0; position < shape.size(); ++position) {
      Axis axis{shape[position], {}};
      for (std::size_t array = 0; array < Arrays; ++array) {
        axis.strides[array] = strides[array][position];
      }
      append(axis);
    }
    if (!outer_.empty()) {
      row_ = outer_.back();
      outer_.pop_back();
    }
    rows_ = row_.size == 0 ? 0 : element_count(shape) / row_.size;
  }

  const Axis& row() const { return row_; }
  std::int64_t rows() const { return rows_; }
  /// The merged axes around the row, slowest first.
  const std::vector<Axis>& outer_axes() const { return outer_; }

  /// Calls `visit(offsets)` with the start of each row from `first` up to `last`.
  template <typename Visit>
  void for_rows(std::int64_t first, std::int64_t last, const Visit& visit) const {
    if (first >= last) {
      return;
    }
    std::array<std::int64_t, limits::tensor_rank * std::size_t{2}> position;
    Offsets offsets{};
    std::int64_t rest = first;
    for (std::size_t axis = outer_.size(); axis-- > 0;) {
      position[axis] = rest % outer_[axis].size;
      rest /= outer_[axis].size;
      move(offsets, outer_[axis], position[axis]);
    }
    for (std::int64_t row = first; row < last; ++row) {
      visit(offsets);
      for (std::size_t axis = outer_.size(); axis-- > 0;) {
        move(offsets, outer_[axis], 1);
        if (++position[axis] < outer_[axis].size) {
          break;
        }
        move(offsets, outer_[axis], -outer_[axis].size);
        position[axis] = 0;
      }
    }
  }

  /// Calls `visit(offsets)` for every element.
  template <typename Visit>
  void for_elements(const Visit& visit) const {
    for_rows(0, rows_, [&](Offsets offsets) {
      const Axis row = row_;
      for (std::int64_t column = 0; column < row.size; ++column) {
        visit(offsets);
        move(offsets, row, 1);
      }
    });
  }

 private:
  static void move(Offsets& offsets, const Axis& axis, std::int64_t steps) {
    for (std::size_t array = 0; array < Arrays; ++array) {
      offsets[array] += axis.strides[array] * steps;
    }
  }

  void append(const Axis& axis) {
    if (axis.size == 1) {
      return;
    }
    Offsets span{};
    move(span, axis, axis.size);
    if (!outer_.empty() && outer_.back().strides == span) {
      outer_.back() = {outer_.back().size * axis.size, axis.strides};
    } else {
      outer_.push_back(axis);
    }
  }

  std::vector<Axis> outer_;
  Axis row_{1, {}};
  std::int64_t rows_ = 0;
};

/// A copy between two strided arrays, which is what every operator that only moves data comes to.
class StridedCopy {
 public:
  StridedCopy(Sizes shape, Strides target, Strides source, std::int64_t element_size);

  /// Array 0 is the target and array 1 the source.
  const StridedWalk<2>& walk() const { return walk_; }

  void copy_rows(std::byte* target, const std::byte* source, std::int64_t first,
                 std::int64_t last) const;

  void operator()(std::byte* target, const std::byte* source) const {
    copy_rows(target, source, 0, walk_.rows());
  }

 private:
  StridedWalk<2> walk_;
  std::int64_t element_size_;
};

/// The offset of each element of a strided array, in row-major order.
std::vector<std::int64_t> offsets_of(Sizes shape, Strides strides);

/// Fills the row-major `target` with elements of `source`, read by `strides` from `offset` on.
void gather_strided(const Tensor& source, std::int64_t offset, Strides strides, Tensor& target);

/// The tensor itself if it is row-major and on the host, or else such a copy.
Tensor to_row_major(const Tensor& tensor);

/// Strides that read the row-major `tensor` as if it were broadcast to `rank` axes.
Strides broadcast_strides(const Tensor& tensor, std::size_t rank);

}  // namespace stagewise
