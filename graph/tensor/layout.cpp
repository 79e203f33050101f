#include "graph/tensor/layout.hpp"

#include <algorithm>
#include <numeric>

namespace stagewise {

Axes memory_order(Layout layout, std::size_t rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::ChannelsLast && rank > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

Strides strides_of(Layout layout, Sizes shape) {
  const Axes order = memory_order(layout, shape.size());
  const Strides dense = row_major_strides(permute(shape, order));
  Strides strides(shape.size());
  for (std::size_t place = 0; place < order.size(); ++place) {
    strides[order[place]] = dense[place];
  }
  return strides;
}

bool same_addresses(Sizes shape, Sizes first, Sizes second) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && first[axis] != second[axis]) {
      return false;
    }
  }
  return true;
}

}  // namespace stagewise
