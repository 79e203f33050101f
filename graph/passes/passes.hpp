#pragma once

#include <functional>

#include "graph/ir/graph.hpp"

/// The passes that simplify a graph before it is planned.
namespace stagewise {

/// Keeps only the operations that the outputs need, in topological order. Throws for a cycle.
void prune(Graph& graph);

/// Deals with weights of 2 and 4 bits, which no tensor holds, and with bytes that are dequantised
/// in blocks. Products and gathers get them as `BlockWeights`, still packed, and all else as bytes.
void use_block_weights(Graph& graph);

/// Arranges a folded graph so that kernels can keep quantised activations in bytes from one layer
/// to the next. It changes no result.
void keep_integers(Graph& graph);

/// Where both factors of a convolution or a matrix product are dequantised bytes, and the right one
/// is constant, multiplies the bytes and scales the sums. The new operations are named after it.
void use_integer_products(Graph& graph);

/// Is given each operation that our rules refuse, or whose outputs they leave without a type. It
/// returns whether it has set those outputs' facts by other means, and may rewrite the operation.
using Fallback = std::function<bool(Graph&, Operation&)>;

/// Infers every operand's type and shape, and turns what needs no input into constants. Throws for
/// an operation that our rules refuse, unless `fallback` takes it. One of ONNX Runtime's own
/// operators that `fallback` does not take is expanded into standard ones.
void fold_constants(Graph& graph, const Fallback& fallback = {});

/// A step of folding: marks a break operation, or else outputs that follow from shapes.
void mark_if_break(Operation& operation, Facts& facts);

/// Puts each operation before the breaks that it does not need, so that few regions lie between.
void order_around_breaks(Graph& graph);

/// Has a simplified graph compute in float32 wherever it would in float16 or bfloat16. Its ports
/// keep their types, and its own casts still round. A large constant factor of a product stays
/// narrow, behind a `Cast` of its own. Running it twice changes nothing. It is not among
/// `all_passes`, since it does not suit every backend.
void widen_halves(Graph& graph);

using Pass = std::function<void(Graph&)>;

/// In the order in which they run.
std::vector<Pass> all_passes(const Fallback& fallback = {});

/// Runs all passes.
void simplify(Graph& graph, const Fallback& fallback = {});

}  // namespace stagewise
