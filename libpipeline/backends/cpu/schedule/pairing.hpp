#pragma once

#include <memory>
#include <optional>

#include "libpipeline/backends/cpu/schedule/panels.hpp"
#include "libpipeline/backends/cpu/simd/pairs.hpp"

/// Constant weights made ready for the products of `simd/pairs.hpp`.
namespace stagewise::cpu {

/// What the panels of one matrix need beside them, once they have been balanced.
struct Pairing {
  PairRoutines routines;
  /// Of all slices but the last.
  std::int64_t slice_depth;
  /// For each place in the depth, and for each padded column.
  std::vector<float> factors;
  std::vector<float> scales;
  /// For each slice and padded column.
  std::vector<float> corrections;
};

/// Those of some matrices of one shape. Copies share them.
class Pairings {
 public:
  Pairings() = default;
  /// Balances in place those of `count` matrices, `stride` floats apart, for which pairs are faster
  /// and about as accurate.
  Pairings(const Panels& panels, float* first, std::int64_t count = 1, std::int64_t stride = 0);

  /// Null for a matrix that is as it was.
  const Pairing* operator[](std::int64_t matrix) const;

 private:
  std::shared_ptr<const std::vector<std::optional<Pairing>>> all_;
};

}  // namespace stagewise::cpu
