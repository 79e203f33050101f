#pragma once

#include "graph/ops/operator.hpp"

/// What the operators with bodies have in common.
namespace stagewise {

/// The attribute of an `If` whose condition is known.
std::string_view taken_branch(const Call& call);

/// The facts of a body's outputs, of which it must have at least `least`.
std::vector<Fact> outputs_of(const Graph& body, std::size_t least);

/// Throws unless a value of one can stand where the other is expected, shapes apart.
void require_alike(const Fact& one, const Fact& other, std::string_view what);

/// Tensors of one shape, stacked along a new `axis`.
Tensor stack(const std::vector<Tensor>& items, std::int64_t axis);

/// What stacking one of a body's outputs gives if the body never runs: its shape is the one that it
/// would have had for `inputs`, with 0 for any size that cannot be told.
Tensor empty_stack(const Graph& body, std::size_t output, const std::vector<Fact>& inputs,
                   std::int64_t axis);

}  // namespace stagewise
