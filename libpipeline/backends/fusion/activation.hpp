#pragma once

#include "libpipeline/backends/fusion/functions.hpp"
#include "libpipeline/backends/fusion/graph_view.hpp"

/// Finding activations that a kernel can fuse.
namespace stagewise {

/// Operations that together apply one activation to one operand.
struct ActivationMatch {
  Activation activation;
  std::vector<OperationIndex> operations;
};

/// The activation that starts with `head` and is applied to `input`, if there is one.
std::optional<ActivationMatch> match_activation(const GraphView& view, OperationIndex head,
                                                OperandIndex input);

/// An activation that is all that needs `input`, and so can be fused into its producer.
std::optional<ActivationMatch> match_sole_activation(const GraphView& view, OperandIndex input);

}  // namespace stagewise
