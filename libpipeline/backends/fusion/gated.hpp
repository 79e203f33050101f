#pragma once

#include "libpipeline/backends/fusion/activation.hpp"

/// Finding activations that exporters write as several operations.
namespace stagewise {

/// Finds GELU, Swish or HardSwish of `input` spelled out in several operations. Exporters order
/// the factors in many ways, so this works out what the operations compute, and compares that.
std::optional<ActivationMatch> match_gated(const GraphView& view, OperandIndex input);

}  // namespace stagewise
