#pragma once

#include "libpipeline/backends/cpu/schedule/scheduler.hpp"
#include "libpipeline/backends/fusion/attention.hpp"

/// Attention as one step of a schedule.
namespace stagewise::cpu {

/// A matrix for each head of each item of a batch, in elements.
struct Matrices {
  Slot slot;
  std::vector<std::int64_t> starts;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// Attention of fixed shapes, none of them empty.
struct Attention {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t length;
  std::int64_t width;
  /// [rows, depth], with contiguous rows.
  Matrices queries;
  /// [depth, length]
  Matrices keys;
  /// [length, width]
  Matrices values;
  /// [rows, width], with contiguous rows.
  Matrices output;
  float scale;
  /// Each with its operand as [rows, length], whose columns have a stride of 0 or 1.
  std::vector<std::pair<Masking, Matrices>> maskings;
  /// If above 0, each score is squeezed to within this before the masks, by a tanh.
  float cap = 0;
  /// Row `r` stands at key `past + r`. It sees that many keys on either side, or with -1 all.
  std::int64_t past = 0;
  std::int64_t left_window = -1;
  std::int64_t right_window = -1;
  /// Which lines of weights count as zeros: those that are NaN, and those that see no key.
  bool clears_nan = false;
  bool clears_unseen = false;
};

/// Its step keeps only a few rows of scores at a time, in the cache. Both products are in
/// `precision` where the processor multiplies faster in that.
void schedule_attention(Scheduler& scheduler, Attention attention, Precision precision);

}  // namespace stagewise::cpu
