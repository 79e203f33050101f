#pragma once

#include <numeric>
#include <optional>
#include <span>
#include <string>

#include <stagewise/tensor.hpp>

/// Arithmetic on shapes, some of whose sizes may be free.
namespace stagewise {

using Sizes = std::span<const std::int64_t>;
using Strides = std::vector<std::int64_t>;
using Axes = std::vector<std::int64_t>;

/// `[1, 3, ?, ?]`, where `?` is a free size.
std::string to_string(Sizes shape);

/// `[1, -1, 4]`, for integers that are not sizes.
std::string list_to_string(Sizes numbers);

/// `float32 [1, 3, ?, ?]`, or `float32 of any shape`.
std::string describe(ElementType type, const std::optional<Shape>& shape);

bool is_fixed(Sizes shape);

/// The product of `sizes`, or `free_size` if one is free. Throws when it overflows.
std::int64_t element_count(Sizes sizes);

/// The bytes of a tensor. Throws for a negative size, and past the limits on bytes and rank.
std::int64_t checked_byte_count(ElementType type, Sizes shape);

/// Throws if every tensor of this shape, which may have free sizes, would be past those limits.
void check_limits(ElementType type, Shape shape);

/// The size that both describe, where either may be free; nothing if they differ.
std::optional<std::int64_t> merge_sizes(std::int64_t first, std::int64_t second);

/// Whether some tensor has both shapes.
bool compatible(Sizes first, Sizes second);

/// NumPy's broadcast of two shapes. Throws if there is none.
Shape broadcast(Sizes first, Sizes second);

/// Whether `shape` broadcasts to `target` without changing it.
bool broadcasts_to(Sizes shape, Sizes target);

/// In elements.
Strides row_major_strides(Sizes shape);

/// Strides that read an array of `shape` and `strides` as if it were broadcast to `rank` axes.
Strides broadcast_strides(Sizes shape, Sizes strides, std::size_t rank);

/// `result[i] = values[order[i]]`.
std::vector<std::int64_t> permute(Sizes values, Sizes order);

/// Turns an axis that may count from the end into one from 0 to `rank - 1`, or throws.
std::int64_t normalise_axis(std::int64_t axis, std::int64_t rank);

/// A mark for each of `rank` axes, set for those in `axes`. Throws for a repeated axis.
std::vector<bool> mark_axes(Sizes axes, std::int64_t rank);

/// A shape seen as [outer, extent, inner] around one axis.
struct AxisSplit {
  AxisSplit(Sizes shape, std::int64_t axis);

  std::int64_t outer;
  std::int64_t extent;
  std::int64_t inner;
};

constexpr std::int64_t ceil_divide(std::int64_t numerator, std::int64_t denominator) {
  return (numerator + denominator - 1) / denominator;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_divide(value, step) * step;
}

/// Steps `position` through `shape` in row-major order. False once it has wrapped around.
inline bool next_position(std::span<std::int64_t> position, Sizes shape) {
  for (std::size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) {
      return true;
    }
    position[axis] = 0;
  }
  return false;
}

/// Calls `visit(position)` for each position in `shape`, in row-major order.
template <typename Visit>
void for_each_position(Sizes shape, const Visit& visit) {
  std::vector<std::int64_t> position(shape.size());
  for (bool goes_on = element_count(shape) > 0; goes_on; goes_on = next_position(position, shape)) {
    visit(Sizes(position));
  }
}

/// The sum of each index times its stride.
inline std::int64_t offset_of(Sizes position, Sizes strides) {
  return std::inner_product(position.begin(), position.end(), strides.begin(), std::int64_t{0});
}

/// The sizes of both, one after the other.
Shape concatenated(Sizes first, Sizes second);

}  // namespace stagewise
