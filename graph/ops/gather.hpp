#pragma once

#include "graph/ops/operator.hpp"

/// Picking elements by index, which several operators are defined by.
namespace stagewise {

/// In a list of indices for `take`: no element of the source, but the fill value.
inline constexpr std::int64_t take_fill = -1;

/// The slices of `source` at `indices` along `axis`, in that order. The indices must be in range.
Tensor take(const Tensor& source, std::int64_t axis, Sizes indices, const Tensor& fill = {});

/// Turns an index that may count from the end into one from 0 to `size - 1`, or throws.
std::int64_t normalise_index(std::int64_t index, std::int64_t size);

}  // namespace stagewise
