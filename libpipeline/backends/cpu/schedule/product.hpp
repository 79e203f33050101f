#pragma once

#include <functional>

#include "graph/backend/backend.hpp"
#include "libpipeline/backends/cpu/schedule/pairing.hpp"

/// Matrix products over a packed right factor, which dense convolutions are too.
namespace stagewise::cpu {

struct Range {
  std::int64_t size() const { return last - first; }

  std::int64_t first;
  std::int64_t last;
};

/// One of that many nearly equal parts of the range from 0 to `count`.
inline Range part_of(std::int64_t count, std::int64_t part, std::int64_t parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

/// The shape of `activation(left x right + bias + residual)`.
struct Product {
  /// Sees each piece of the output once it is whole, while it is still in the cache.
  using Finish = std::function<void(Range rows, Range columns, float* piece, std::int64_t stride)>;

  /// The memory of one product.
  struct Operands {
    const float* left;
    const float* panels;
    /// For `Panels::padded_columns()` columns.
    const float* bias;
    /// Null, or laid out like the output.
    const float* residual;
    /// If null, only `finish` ever sees the pieces.
    float* output;
    const Finish* finish = nullptr;
    /// Needed if the panels have been balanced. There must then be an output, and no `finish`.
    const Pairing* pairing = nullptr;
    /// Goes through the columns from the last block to the first. Weights that are a little too
    /// large for a cache are then partly still there, if the run before went the other way.
    bool is_backward = false;
  };

  Panels panels;
  /// Where each row of the left factor starts, and its equal runs from there, in its elements.
  std::vector<std::int64_t> row_starts;
  std::vector<std::int64_t> segments;
  std::int64_t output_stride;
  Activation activation;
  PointwiseRoutines pointwise = pointwise_routines();

  /// Turns those places into words. Needed once, unless the left factor is float32.
  void count_in_words();

  /// In the units of `parallel_for`.
  std::int64_t work(std::int64_t rows) const;

  void run(const Operands& operands, const RunContext& context) const;

  /// Runs `count` products of this shape.
  void run_batch(std::int64_t count, const std::function<Operands(std::int64_t)>& operands,
                 const RunContext& context) const;

  /// Only some rows, on this thread. The output and the residual start with the first of them.
  void run_rows(const Operands& operands, Range rows) const;
};

}  // namespace stagewise::cpu
