#pragma once

#include "libpipeline/checkpoint/fields.hpp"

/// Rotary position embedding (rope): by how much each pair of a head's numbers turns with position.
namespace stagewise::checkpoint {

struct Rope {
  /// For each pair, in radians a position.
  std::vector<double> frequencies;
  /// What the cosines and the sines are multiplied by.
  double amplitude = 1;
  /// The positions that it is for.
  std::int64_t context = 0;
};

/// From all of config.json. `context` is 0 for the model's own limit, and is refused above that.
Rope read_rope(const Fields& config, std::int64_t head_size, std::int64_t context);

}  // namespace stagewise::checkpoint
