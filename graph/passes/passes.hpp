#pragma once

#include <span>

#include "graph/graph.hpp"

namespace stagewise {

/// Keeps only the operations that the outputs need, in topological order. Throws for a cycle.
void prune(Graph& graph);

/// Where both factors of a convolution or a matrix product are dequantised bytes, and the right one
/// is constant, multiplies the bytes and scales the sums. The new operations are named after it.
void use_integer_products(Graph& graph);

/// Infers every operand's type and shape, and turns what needs no input into constants.
void fold_constants(Graph& graph);

/// A step of folding: marks a break operation, or else outputs that follow from shapes.
void mark_if_break(Operation& operation, Facts& facts);

/// Puts each operation before the breaks that it does not need, so that few regions lie between.
void order_around_breaks(Graph& graph);

using Pass = void (*)(Graph&);

/// In the order in which they run.
std::span<const Pass> all_passes();

/// Runs all passes.
void simplify(Graph& graph);

}  // namespace stagewise
