#pragma once

#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finding instance and group normalisation with constant numbers.
namespace stagewise {

struct GroupNorm {
  std::vector<OperationIndex> operations;
  OperandIndex input;
  /// Where an exporter reshapes: what is normalised, and the result in the input's shape again.
  /// Whether those shapes fit is known only for each request. Otherwise both are the input.
  OperandIndex grouped;
  OperandIndex ungrouped;
  std::int64_t groups;
  float epsilon;
  /// For each channel.
  ChannelAffine affine;
  Activation activation;
};

/// As one operator, or as an `InstanceNormalization` between two reshapes, as PyTorch exports it.
std::optional<GroupNorm> find_group_norm(const GraphView& view, OperationIndex head);

}  // namespace stagewise
