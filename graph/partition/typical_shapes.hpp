#pragma once

#include "graph/ir/graph.hpp"

/// Guessing free sizes, so that the planner can estimate costs.
namespace stagewise {

/// A fixed shape for an input that may have free sizes: a batch of 1, 224 for the sides of an
/// image and 128 for anything else.
Shape typical_shape(const std::optional<Shape>& declared);

/// Facts in which every shape is fixed, for estimating costs. They are guesses, and need not agree
/// with each other.
Facts typical_facts(const Graph& graph);

}  // namespace stagewise
