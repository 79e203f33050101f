#include "libpipeline/backends/cpu/simd/processor.hpp"
#include "libpipeline/backends/cpu/simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/tile_bfloat16.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {

/// The first or the second bfloat16 of each word, as a float.
HWY_INLINE Vector half_of(Vector pairs, std::int64_t half) {
  const Words words = as_words(pairs);
  return as_floats(half == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, splat_word(-65536)));
}

/// Multiplies in float32, as fast as without narrow weights but with half their traffic.
struct WideningDot : FloatDot {
  static constexpr std::int64_t weights_per_word = 2;
  static constexpr std::int64_t passes = 2;
  static constexpr bool has_subtotals = false;

  static HWY_INLINE Vector weights_for(std::int64_t pass, Vector weights) {
    return half_of(weights, pass);
  }
};

struct PairDot : FloatDot {
  static constexpr std::int64_t weights_per_word = 2;
  static constexpr bool has_subtotals = false;

  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(weights.raw));
#else
    accumulate(sum, half_of(left, 1), half_of(weights, 1));
    accumulate(sum, half_of(left, 0), half_of(weights, 0));
#endif
  }
};

namespace {

/// The scalar fallback imitates the dot product, so that every machine tests what surrounds it.
TileRoutines routines() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return has_avx512_bfloat16() ? routines_of<PairDot>() : routines_of<WideningDot>();
#else
  return routines_of<std::conditional_t<is_fallback, PairDot, WideningDot> >();
#endif
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(bfloat16_tile_routines)
