#pragma once

#include "graph/ops/quantisation.hpp"
#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finding products of bytes, and how their sums are scaled.
namespace stagewise {

/// A convolution or a matrix product of bytes with constant weights, and what becomes of its sums.
struct QuantisedProduct {
  enum class Result : std::uint8_t { Sums, Floats, Bytes };

  bool is_convolution = false;
  bool is_depthwise = false;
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
  /// For bytes: how the epilogue's result is rounded.
  Quantisation output_levels;
  /// Where those bytes are then added to others, and rounded again. Whether the two have one shape
  /// is known only for each request.
  struct Sum {
    /// They come after the epilogue's.
    std::vector<OperationIndex> operations;
    OperandIndex addend;
    Quantisation addend_levels;
    /// That of the product's own bytes.
    float own_scale;
    Bounds bounds;
    Quantisation levels;
  };
  std::optional<Sum> sum;
};

/// A `QuantizeLinear` or a `DequantizeLinear` with one fixed scale, which no kernel has yet.
struct Requantiser {
  OperationIndex index;
  Quantisation levels;
};

/// The one that alone needs those floats.
std::optional<Requantiser> quantiser_after(const GraphView& view, OperandIndex floats);
/// The one that makes those floats for a single reader.
std::optional<Requantiser> dequantiser_before(const GraphView& view, OperandIndex floats);

/// `MatMulInteger` and `ConvInteger`, with the `Cast` and `Mul` that quantisers put after them, and
/// `QLinearMatMul` and `QLinearConv`. Either kind takes the way back to bytes, and a residual.
std::optional<QuantisedProduct> match_quantised_product(const GraphView& view, OperationIndex head);

}  // namespace stagewise
