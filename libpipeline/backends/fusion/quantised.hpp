#pragma once

#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finding products of bytes, and how their sums are scaled.
namespace stagewise {

/// A convolution or a matrix product of bytes with constant weights, and what becomes of its sums.
struct QuantisedProduct {
  enum class Result : std::uint8_t { Sums, Floats, Bytes };

  bool is_convolution = false;
  std::int64_t filters = 0;
  OperandIndex input;
  OperandIndex weights;
  /// One number, or absent.
  OperandIndex input_zero;
  /// One for each filter.
  Reals weight_zeros;
  Reals bias;

  Result result = Result::Sums;
  /// The sums are multiplied by this, which has one number or one for each filter, unless it is
  /// absent. Then comes the epilogue, which has all the operations.
  OperandIndex scale;
  Epilogue epilogue;
  /// For bytes.
  OperandIndex output_zero;
};

/// `MatMulInteger` and `ConvInteger`, with the `Cast` and `Mul` that quantisers put after them, and
/// `QLinearMatMul` and `QLinearConv`.
std::optional<QuantisedProduct> match_quantised_product(const GraphView& view, OperationIndex head);

}  // namespace stagewise
