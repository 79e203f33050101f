#pragma once

#include "libpipeline/backends/cuda/kernels/epilogue.hpp"

/// Matrix products as steps, for the kernels that need one.
namespace stagewise::cuda {

/// `scale * left x right + bias`, by cuBLASLt, and then what is fused. The factors have at least
/// two axes, and their others broadcast. They are read where they lie if the library can.
struct Product {
  Array left;
  Array right;
  float scale = 1;
  /// A constant with one for each column, in the arithmetic's type; or absent.
  Array bias;
  Fused fused;
};

/// The result is row-major.
Array schedule_product(Scheduler& scheduler, const Product& product);

/// The elements of an array that has no gaps, in the order in which they lie, as a row-major
/// matrix.
Array as_matrix(Array dense, std::int64_t rows, std::int64_t columns);

/// The last two axes swapped.
Array transposed(Array matrices);

}  // namespace stagewise::cuda
