#pragma once

#include "libpipeline/backends/cpu/schedule/scheduler.hpp"
#include "libpipeline/backends/cpu/simd/narrowing.hpp"

/// Converting between floats and bytes, for the quantised kernels.
namespace stagewise::cpu {

/// Where a run finds the one scale and the one zero point of some bytes.
struct QuantisationSlots {
  /// Without a scale it is 1, and without a zero point that is 0.
  QuantisationSlots(Scheduler& scheduler, ElementType type, OperandIndex scale_operand,
                    OperandIndex zero_operand);

  Quantisation in(const Frame& frame) const;

  Slot scale;
  Slot zero;
  bool is_signed;
};

/// What `DynamicQuantizeLinear` chooses for numbers in a range that holds 0.
Quantisation dynamic_quantisation(Bounds range);

Step dequantise_step(const QuantisationSlots& how, Slot bytes, Slot floats, std::int64_t count);

}  // namespace stagewise::cpu
