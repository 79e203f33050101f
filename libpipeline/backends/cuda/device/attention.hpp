#pragma once

#include <cuda_runtime_api.h>

#include "libpipeline/backends/cuda/device/elements.hpp"

/// Attention in one kernel, which keeps the scores in registers.
namespace stagewise::cuda {

/// `softmax(scale * queries x transposed keys + mask) x values`, for a batch of matrices.
struct Attention {
  /// The length of a row of queries, keys or values is a multiple of the first, and at most the
  /// second. Those rows are contiguous, and start at such a multiple too.
  static constexpr int depth_step = 8;
  static constexpr int most_depth = 128;

  enum Part : std::uint8_t { Queries, Keys, Values, Mask, Output, PartCount };

  std::uint32_t matrices;
  std::int32_t query_count;
  /// At least 1.
  std::int32_t key_count;
  std::int32_t key_depth;
  std::int32_t value_depth;
  float scale;
  /// Whether a row of weights that is NaN, as a wholly masked one is, counts as zeros.
  bool clears_nan;
  bool allows_tf32;
  /// The mask is float32 or null. All the others are float32, or all are float16.
  std::array<Elements, PartCount> parts;
  /// Where each part's matrix starts, and how far apart its rows are.
  Indexer<PartCount> starts;
  std::array<std::int64_t, PartCount> row_strides;
  std::int64_t mask_column_stride;
};

cudaError_t launch(const Attention& attention, cudaStream_t stream);

}  // namespace stagewise::cuda
