#include "graph/tensor/strided.hpp"

#include <cstring>

#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

/// With strides that are known, the compiler uses vectors.
template <std::int64_t Size>
void copy_every_other(std::byte* __restrict target, const std::byte* __restrict source,
                      std::int64_t count) {
  for (std::int64_t column = 0; column < count; ++column) {
    std::memcpy(target + column * Size, source + 2 * column * Size, Size);
  }
}

template <std::int64_t Size>
void copy_row(std::byte* target, const std::byte* source, StridedWalk<2>::Axis row) {
  if (row.strides[0] == 1 && row.strides[1] == 1) {
    std::memcpy(target, source, row.size * Size);
    return;
  }
  if (row.strides[0] == 1 && row.strides[1] == 2) {
    copy_every_other<Size>(target, source, row.size);
    return;
  }
  for (std::int64_t column = 0; column < row.size; ++column) {
    std::memcpy(target + column * row.strides[0] * Size, source + column * row.strides[1] * Size,
                Size);
  }
}

}  // namespace

StridedCopy::StridedCopy(Sizes shape, Strides target, Strides source, std::int64_t element_size)
    : walk_(shape, {std::move(target), std::move(source)}), element_size_(element_size) {}

void StridedCopy::copy_rows(std::byte* target, const std::byte* source, std::int64_t first,
                            std::int64_t last) const {
  const std::int64_t size = element_size_;
  const auto copy = size == 4   ? copy_row<4>
                    : size == 8 ? copy_row<8>
                    : size == 2 ? copy_row<2>
                    : size == 1 ? copy_row<1>
                                : copy_row<sizeof(std::string_view)>;
  walk_.for_rows(first, last, [&](const auto& offsets) {
    copy(target + offsets[0] * size, source + offsets[1] * size, walk_.row());
  });
}

std::vector<std::int64_t> offsets_of(Sizes shape, Strides strides) {
  std::vector<std::int64_t> offsets;
  offsets.reserve(element_count(shape));
  StridedWalk<1>(shape, {std::move(strides)}).for_elements([&](auto offset) {
    offsets.push_back(offset[0]);
  });
  return offsets;
}

void gather_strided(const Tensor& source, std::int64_t offset, Strides strides, Tensor& target) {
  const std::int64_t size = size_of(source.type());
  const StridedCopy copy(target.shape(), row_major_strides(target.shape()), std::move(strides),
                         size);
  copy(target.bytes().data(), source.bytes().data() + offset * size);
}

Tensor to_row_major(const Tensor& tensor) {
  Tensor source = to_host(tensor);
  const Layout layout = storage_of(source).layout;
  if (layout == Layout::RowMajor) {
    return source;
  }
  Tensor copy = allocate_tensor(source.type(), source.shape());
  gather_strided(source, 0, strides_of(layout, source.shape()), copy);
  return copy;
}

Strides broadcast_strides(const Tensor& tensor, std::size_t rank) {
  return broadcast_strides(tensor.shape(), row_major_strides(tensor.shape()), rank);
}

}  // namespace stagewise
