#pragma once

#include "graph/ops/operator.hpp"

/// The geometry of `RotaryEmbedding`, which its kernel shares with its plain evaluation.
namespace stagewise {

struct Rotation {
  /// The shape of the first input must be fixed.
  explicit Rotation(const Call& call);

  /// Whether the input is [batch, steps, heads * width], and not [batch, heads, steps, width].
  bool is_packed;
  bool is_interleaved;
  std::int64_t heads;
  std::int64_t steps;
  std::int64_t width;
  /// How many pairs of a head's numbers are turned. The rest stay.
  std::int64_t pairs;
};

}  // namespace stagewise
