#pragma once

#include "libpipeline/checkpoint/conversion.hpp"
#include "libpipeline/checkpoint/model_writer.hpp"
#include "libpipeline/checkpoint/safetensors.hpp"

/// A decoder's matrices in each weight format: how they are stored, and the nodes that read them.
namespace stagewise::checkpoint {

/// Successive rows of a checkpoint's matrix, which has a row for each output.
struct Rows {
  StoredTensor tensor;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Runs of rows of one length, one below the other.
using Matrix = std::vector<Rows>;

/// A matrix that has been written to the model.
struct WrittenMatrix {
  std::int64_t rows = 0;
  /// The length of a row.
  std::int64_t depth = 0;
  OperandIndex values;
  /// Where it is not quantised.
  ElementType type = ElementType::Undefined;
  bool is_transposed = false;
  /// Where it is quantised; or else 0 and absent.
  int bits = 0;
  OperandIndex scales;
};

/// `Product` is for `add_product` alone. `Table` is for `add_lookup`, and for a tied head too.
enum class MatrixUse : std::uint8_t { Product, Table };

/// Only a few rows are in memory at a time.
WrittenMatrix write_matrix(ModelWriter& model, const std::string& name, const Matrix& matrix,
                           Weights format, MatrixUse use);

/// The product of each row with the last axis of `input`.
OperandIndex add_product(ModelWriter& model, const std::string& scope, OperandIndex input,
                         const WrittenMatrix& matrix);

/// The rows with those numbers, as float32.
OperandIndex add_lookup(ModelWriter& model, const std::string& scope, OperandIndex numbers,
                        const WrittenMatrix& table);

}  // namespace stagewise::checkpoint
