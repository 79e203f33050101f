#pragma once

#include "graph/ops/operator.hpp"

/// What passes and kernels need to know of `QuantizeLinear` and `DequantizeLinear`.
namespace stagewise {

/// `real = (byte - zero) * scale`, where a byte is unsigned, or signed if `is_signed`.
struct Quantisation {
  bool operator==(const Quantisation&) const = default;

  float scale = 1;
  std::int32_t zero = 0;
  bool is_signed = false;
};

/// For either operator between float32 and bytes, if its scale and its zero point are each one
/// constant, and the scale an ordinary number above 0.
std::optional<Quantisation> fixed_quantisation(const Call& call);

}  // namespace stagewise
