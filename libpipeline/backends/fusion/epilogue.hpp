#pragma once

#include "graph/ops/normalisation.hpp"
#include "libpipeline/backends/fusion/activation.hpp"

/// Finding what can be fused after a convolution or a product.
namespace stagewise {

/// What follows a convolution or a product and is done in its kernel:
/// `output = activation(head * scale + shift + residual)`.
struct Epilogue {
  /// The head first.
  std::vector<OperationIndex> operations;
  /// Batch norms and arithmetic with constants, to be folded into the weights and the bias.
  ChannelAffine affine;
  /// The operand after the affine part.
  OperandIndex scaled;
  /// Absent if there is none. Whether it has the output's shape is known only for each request.
  OperandIndex residual;
  Activation activation;
  OperandIndex output;
};

/// Where the channels of the head's output are.
struct ChannelAxis {
  std::int64_t count;
  /// 1 for the last axis.
  std::int64_t from_end;
};

/// Extends `affine`, the head's own scale and bias, by all that can be fused after it.
Epilogue match_epilogue(const GraphView& view, OperationIndex head, ChannelAxis channels,
                        ChannelAffine affine, bool takes_residual);

/// One number for each channel, if `operand` is a float32 constant that varies along no other axis
/// and has at most `rank` axes.
std::optional<Reals> per_channel(const GraphView& view, OperandIndex operand, ChannelAxis channels,
                                 std::int64_t rank);

}  // namespace stagewise
