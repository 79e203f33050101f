#pragma once

#include <cstdint>

/// Vector routines that transpose matrices, for changes of layout.
namespace stagewise::cpu {

/// A matrix of four-byte elements, which are moved bit for bit. Strides are in elements.
struct Transposition {
  /// The target's.
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t target_stride;
  std::int64_t source_stride;
};

struct TransposeRoutines {
  /// `target[row * target_stride + column] = source[column * source_stride + row]`
  void (*transpose)(Transposition shape, float* target, const float* source);
};

TransposeRoutines transpose_routines();

}  // namespace stagewise::cpu
