#pragma once

#include "libpipeline/backends/fusion/epilogue.hpp"

/// Finding matrix products that a kernel can take.
namespace stagewise {

/// Whether it is a float32 `MatMul`, or a `Gemm` of matrices.
bool is_float_product(const GraphView& view, OperationIndex head);

/// Such a product whose right factor is a constant matrix.
struct DenseLayer {
  std::int64_t depth;
  std::int64_t columns;
  /// Whether the constant is [columns, depth].
  bool is_transposed;
  Epilogue epilogue;
};

/// `weights` is the constant that the right factor is or is made from; null if there is none.
std::optional<DenseLayer> find_dense_layer(const GraphView& view, OperationIndex head,
                                           const Tensor* weights);

}  // namespace stagewise
