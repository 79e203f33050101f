#include "libpipeline/backends/cpu/simd/transpose.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

void transpose_plainly(Transposition shape, float* target, const float* source) {
  for (std::int64_t column = 0; column < shape.columns; ++column) {
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      std::memcpy(target + row * shape.target_stride + column,
                  source + column * shape.source_stride + row, sizeof(float));
    }
  }
}

/// Transposes four rows by four columns.
HWY_INLINE void transpose_square(Transposition shape, float* target, const float* source) {
#if HWY_TARGET == HWY_SCALAR
  transpose_plainly({4, 4, shape.target_stride, shape.source_stride}, target, source);
#else
  const hn::Full128<float> four;
  const auto line = [&](int at)
                        HWY_ATTR { return hn::LoadU(four, source + at * shape.source_stride); };
  const auto low02 = hn::InterleaveLower(four, line(0), line(2));
  const auto low13 = hn::InterleaveLower(four, line(1), line(3));
  const auto high02 = hn::InterleaveUpper(four, line(0), line(2));
  const auto high13 = hn::InterleaveUpper(four, line(1), line(3));
  hn::StoreU(hn::InterleaveLower(four, low02, low13), four, target);
  hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, target + shape.target_stride);
  hn::StoreU(hn::InterleaveLower(four, high02, high13), four, target + 2 * shape.target_stride);
  hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, target + 3 * shape.target_stride);
#endif
}

/// The three planes of a picture into its pixels, which are too narrow for squares.
void interleave_three(Transposition shape, float* target, const float* source) {
  std::int64_t row = 0;
  for (; row + lanes <= shape.rows; row += lanes) {
    const float* const first = source + row;
    hn::StoreInterleaved3(load(first), load(first + shape.source_stride),
                          load(first + 2 * shape.source_stride), floats, target + 3 * row);
  }
  shape.rows -= row;
  transpose_plainly(shape, target + 3 * row, source + row);
}

void transpose(Transposition shape, float* target, const float* source) {
  if (shape.columns == 3 && shape.target_stride == 3) {
    interleave_three(shape, target, source);
    return;
  }
  // A band of 16 rows uses up each cache line that it reads from the source.
  constexpr std::int64_t band = 16;
  const auto part = [&](std::int64_t row, std::int64_t column, std::int64_t rows,
                        std::int64_t columns) HWY_ATTR {
    float* const to = target + row * shape.target_stride + column;
    const float* const from = source + column * shape.source_stride + row;
    if (rows == 4 && columns == 4) {
      transpose_square(shape, to, from);
    } else {
      transpose_plainly({rows, columns, shape.target_stride, shape.source_stride}, to, from);
    }
  };
  const std::int64_t rows = shape.rows / 4 * 4;
  const std::int64_t columns = shape.columns / 4 * 4;
  for (std::int64_t first = 0; first < rows; first += band) {
    for (std::int64_t column = 0; column < columns; column += 4) {
      for (std::int64_t row = first; row < std::min(first + band, rows); row += 4) {
        part(row, column, 4, 4);
      }
    }
  }
  part(0, columns, rows, shape.columns - columns);
  part(rows, 0, shape.rows - rows, shape.columns);
}

TransposeRoutines routines() {
  return {transpose};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(transpose_routines)
