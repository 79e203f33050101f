#pragma once

#include "graph/ir/graph.hpp"

namespace stagewise::generate {

/// Puts a `PagedAttention` over `places` wherever a decoder, as it was read, attends to its past.
/// That is a `GroupQueryAttention`, or else a causal `MultiHeadAttention` as ONNX Runtime GenAI's
/// builder writes it. The old operations' other inputs are left for pruning.
void page_attention(Graph& decoder, OperandIndex places, std::int64_t context,
                    ElementType cache_type);

}  // namespace stagewise::generate
