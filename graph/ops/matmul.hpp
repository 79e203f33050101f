#pragma once

#include "graph/ops/operator.hpp"

/// The sizes of a matrix product, which its kernels share with its shape rule.
namespace stagewise {

/// A `MatMul` or a `Gemm` as a batch of [rows, depth] x [depth, columns] products.
struct ProductShape {
  /// How to read one factor, in elements.
  struct Factor {
    /// For each axis of `batch`, 0 where the factor is broadcast.
    Strides batch;
    std::int64_t row;
    std::int64_t column;
  };

  Shape batch;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  Factor left;
  Factor right;
};

/// Throws if the factors do not fit each other.
ProductShape product_shape(const Call& call);

/// Whether it is a `MatMul`, or a `Gemm` that scales nothing and does not transpose its left
/// factor.
bool is_plain_product(const Operation& operation);

}  // namespace stagewise
