#pragma once

#include "libpipeline/backends/fusion/functions.hpp"
#include "libpipeline/backends/fusion/graph_view.hpp"

/// Finding attention, in one operation or spelled out.
namespace stagewise {

/// Something that is done to the scores before their softmax, with an operand that broadcasts.
struct Masking {
  OperandIndex operand;
  /// `scores = combine(scores, operand)`. If absent the operand holds bools, and where one is
  /// `hides_where` the score is `filler`.
  std::optional<BinaryKind> combine;
  bool hides_where = false;
  float filler = 0;
};

/// `softmax(masked(scale * queries x keys)) x values`, as exporters spell it out.
struct SpelledAttention {
  std::vector<OperationIndex> operations;
  OperandIndex queries;
  /// As the right factor, so transposed.
  OperandIndex keys;
  OperandIndex values;
  float scale = 1;
  std::vector<Masking> maskings;
  /// Whether a line of weights that is NaN, as a wholly masked one is, counts as zeros.
  bool clears_nan = false;
};

/// `head` is the first product, or a scaling of one of its factors.
std::optional<SpelledAttention> match_spelled_attention(const GraphView& view, OperationIndex head);

}  // namespace stagewise
