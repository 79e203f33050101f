#pragma once

#include "graph/ir/graph.hpp"
#include "graph/tensor/shape.hpp"

/// Operations that only move data, as changes to strides.
namespace stagewise {

/// Where an array's elements lie, in elements.
struct Strided {
  Strides strides;
  std::int64_t offset = 0;
};

/// Whether its outputs are just some of its first input's elements.
bool may_be_view(const Operation& operation);

/// Where each output of such an operation lies, given where its input does. None for a reshape that
/// needs its input in row-major order, and for a `Gather` whose indices are not known to be evenly
/// spaced. The facts must have fixed shapes.
std::vector<Strided> views_of(const Operation& operation, const Facts& facts, Strided source);

}  // namespace stagewise
