#pragma once

#include "graph/ops/reals.hpp"

/// Reading a plane between its pixels.
namespace stagewise {

/// A pixel, along one axis or as an offset in a plane, and how much it counts.
struct Neighbour {
  std::int64_t index;
  double weight;
};
using Neighbours = std::vector<Neighbour>;

/// The two around `position`, less those outside an axis of that size.
Neighbours linear_neighbours(double position, std::int64_t size);

/// Adds one more axis, of that size, to neighbours in a plane.
Neighbours along_both(const Neighbours& outer, const Neighbours& inner, std::int64_t size);

inline double blend(const double* plane, const Neighbours& neighbours) {
  double sum = 0;
  for (const Neighbour& neighbour : neighbours) {
    sum += neighbour.weight * plane[neighbour.index];
  }
  return sum;
}

}  // namespace stagewise
