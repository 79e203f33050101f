#pragma once

#include "graph/backend/backend.hpp"

namespace stagewise::cpu {

/// What the kernels of one program are given to prepare their weights with.
class Packing {
 public:
  /// `bytes` is about how much they will ask for in all.
  Packing(const Tuning& tuning, std::int64_t bytes) : tuning_(tuning), expected_(bytes) {}

  const Tuning& tuning() const { return tuning_; }

  /// Uninitialised floats. They follow those that were asked for last, in huge pages, so a kernel
  /// that prefetches past its own weights gets the next one's.
  Tensor allocate(std::int64_t floats);

 private:
  Tuning tuning_;
  std::int64_t expected_;
  std::shared_ptr<std::byte> block_;
  std::span<std::byte> free_;
};

}  // namespace stagewise::cpu
