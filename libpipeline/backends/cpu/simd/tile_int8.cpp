#include "libpipeline/backends/cpu/simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/tile_int8.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/bytes-inl.hpp"
#include "libpipeline/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64

/// Exact for any weights, at half the rate of the others.
struct WideningDot : IntegerDot {
  static constexpr std::int64_t passes = 2;

  static HWY_INLINE Vector weights_for(std::int64_t pass, Vector weights) {
    const auto pairs = hn::BitCast(hn::Repartition<std::int16_t, Floats>(), weights);
    return hn::BitCast(floats, hn::ShiftRight<8>(pass == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
  }
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
    Vector products;
#if HWY_ARCH_ARM_A64
    // The product of an unsigned byte and a signed one fits in 16 bits.
    asm volatile("mul %1.8h, %2.8h, %3.8h\n\tsadalp %0.4s, %1.8h"
                 : "+w"(sum.raw), "=w"(products.raw)
                 : "w"(left.raw), "w"(weights.raw));
#else
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=v"(products.raw)
                 : "v"(left.raw), "v"(weights.raw));
#endif
  }
};

Int8TileRoutines routines() {
#if HWY_ARCH_ARM_A64
  if (has_neon_dot_product()) {
    TileRoutines all = routines_of<NeonDot>();
    all.is_left_signed = true;
    return {all, all};
  }
  return {routines_of<WideningDot>(), routines_of<WideningDot>()};
#else
  if (has_vnni()) {
    return {routines_of<VnniDot>(), routines_of<VnniDot>()};
  }
  return {routines_of<WideningDot>(), routines_of<SmallDot>()};
#endif
}

#else

/// The signed byte at that place of each word.
template <int Place>
HWY_INLINE Words byte_of(Vector words) {
  return hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * Place>(as_words(words)));
}

struct PortableDot : IntegerDot {
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
    const auto term = [](Words factor, Words weight)
                          HWY_ATTR { return hn::Mul(hn::And(factor, splat_word(255)), weight); };
    const Words low = hn::Add(term(byte_of<0>(left), byte_of<0>(weights)),
                              term(byte_of<1>(left), byte_of<1>(weights)));
    const Words high = hn::Add(term(byte_of<2>(left), byte_of<2>(weights)),
                               term(byte_of<3>(left), byte_of<3>(weights)));
    sum = add(sum, as_floats(hn::Add(low, high)));
  }
};

Int8TileRoutines routines() {
  return {routines_of<PortableDot>(), routines_of<PortableDot>()};
}

#endif

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(int8_tile_routines)
