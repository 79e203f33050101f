#include "graph/tensor/shape.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/tensor/element_type.hpp"

namespace stagewise {

std::string to_string(Sizes shape) {
  const auto say = [](std::int64_t size) { return size == free_size ? "?" : std::to_string(size); };
  return '[' + joined(mapped(shape, say), ", ") + ']';
}

std::string list_to_string(Sizes numbers) {
  return '[' + joined(mapped(numbers, [](auto one) { return std::to_string(one); }), ", ") + ']';
}

std::string describe(ElementType type, const std::optional<Shape>& shape) {
  return fmt::format("{} {}", name_of(type), shape ? to_string(*shape) : "of any shape");
}

bool is_fixed(Sizes shape) {
  return std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; });
}

std::int64_t element_count(Sizes sizes) {
  if (!is_fixed(sizes)) {
    return free_size;
  }
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (__builtin_mul_overflow(count, size, &count)) {
      fail("a tensor of shape {} is too large", to_string(sizes));
    }
  }
  return count;
}

std::int64_t checked_byte_count(ElementType type, Sizes shape) {
  if (shape.size() > limits::tensor_rank) {
    fail("a tensor has {} axes, and the limit is {}", shape.size(), limits::tensor_rank);
  }
  if (!is_fixed(shape)) {
    fail("the shape {} has a negative size", list_to_string(shape));
  }
  // Empty axes count as 1, so that no stride of an empty tensor can overflow either.
  auto bytes = static_cast<double>(size_of(type));
  for (const std::int64_t size : shape) {
    bytes *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (bytes > static_cast<double>(limits::tensor_bytes)) {
    fail("a {} tensor of shape {} is too large: it needs {:.4g} GiB, and the limit is {} GiB",
         name_of(type), to_string(shape), bytes / 0x1p30, limits::tensor_bytes >> 30);
  }
  return element_count(shape) * size_of(type);
}

void check_limits(ElementType type, Shape shape) {
  std::ranges::replace(shape, free_size, 1);
  checked_byte_count(type, shape);
}

std::optional<std::int64_t> merge_sizes(std::int64_t first, std::int64_t second) {
  if (first == free_size || second == free_size || first == second) {
    return std::max(first, second);
  }
  return std::nullopt;
}

bool compatible(Sizes first, Sizes second) {
  return std::ranges::equal(first, second, [](std::int64_t one, std::int64_t other) {
    return merge_sizes(one, other).has_value();
  });
}

Shape broadcast(Sizes first, Sizes second) {
  Shape result(std::max(first.size(), second.size()));
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const std::int64_t one = back <= first.size() ? first[first.size() - back] : 1;
    const std::int64_t other = back <= second.size() ? second[second.size() - back] : 1;
    const auto size = one == 1 ? other : other == 1 ? one : merge_sizes(one, other);
    if (!size) {
      fail("shapes {} and {} do not broadcast", to_string(first), to_string(second));
    }
    result[result.size() - back] = *size;
  }
  return result;
}

bool broadcasts_to(Sizes shape, Sizes target) {
  return shape.size() <= target.size() &&
         std::ranges::equal(shape, target.last(shape.size()), [](auto size, auto wanted) {
           return size == 1 || merge_sizes(size, wanted).has_value();
         });
}

Shape concatenated(Sizes first, Sizes second) {
  Shape shape(first.begin(), first.end());
  shape.insert(shape.end(), second.begin(), second.end());
  return shape;
}

Strides row_major_strides(Sizes shape) {
  Strides strides(shape.size());
  std::uint64_t stride = 1;  // Unsigned, since a shape with free sizes is not yet within limits.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

Strides broadcast_strides(Sizes shape, Sizes strides, std::size_t rank) {
  Strides result(rank - shape.size(), 0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  }
  return result;
}

std::vector<std::int64_t> permute(Sizes values, Sizes order) {
  return mapped(order, [&](std::int64_t axis) { return values[axis]; });
}

std::int64_t normalise_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) {
    fail("axis {} is out of range for a tensor of {} axes", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> mark_axes(Sizes axes, std::int64_t rank) {
  std::vector<bool> marks(rank);
  for (const std::int64_t axis : axes) {
    auto mark = marks[normalise_axis(axis, rank)];
    if (mark) {
      fail("the axes {} name one axis twice", list_to_string(axes));
    }
    mark = true;
  }
  return marks;
}

AxisSplit::AxisSplit(Sizes shape, std::int64_t axis)
    : outer(element_count(shape.first(axis))),
      extent(shape[axis]),
      inner(element_count(shape.subspan(axis + 1))) {}

}  // namespace stagewise
