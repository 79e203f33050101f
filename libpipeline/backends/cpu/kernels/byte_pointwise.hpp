#pragma once

#include "graph/ops/quantisation.hpp"
#include "libpipeline/backends/cpu/kernels/pointwise.hpp"

/// Arithmetic and activations between a dequantiser and a quantiser.
namespace stagewise::cpu {

/// `output = quantise(activation(kind(inputs)))`
struct BytePointwise {
  struct Operand {
    OperandIndex index;
    /// Absent for floats.
    std::optional<Quantisation> levels;
  };

  /// Absent where there is one input.
  std::optional<BinaryKind> kind;
  std::array<Operand, 2> inputs;
  Activation activation;
  Operand output;
};

void schedule_byte_pointwise(Scheduler& scheduler, const BytePointwise& work);

}  // namespace stagewise::cpu
