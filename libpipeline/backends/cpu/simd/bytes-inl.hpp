// What the vector routines on bytes share, compiled once for each instruction set.

#if defined(STAGEWISE_BYTES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGEWISE_BYTES_INL
#undef STAGEWISE_BYTES_INL
#else
#define STAGEWISE_BYTES_INL
#endif

#include <cstring>

#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/simd/processor.hpp"
#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {

using Bytes = hn::Rebind<std::uint8_t, Floats>;

/// Adding it to a float below 2^22 rounds that to the nearest even, and leaves it in the low bits.
inline constexpr float rounder = 12582912.0F;

HWY_INLINE Words small_integers(Vector value) {
  return hn::Sub(as_words(hn::Add(value, splat(rounder))), as_words(splat(rounder)));
}

/// The lowest byte of each of the first `count` words.
HWY_INLINE void store_bytes(Words words, std::uint8_t* target, std::int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const hn::Vec<Bytes> bytes{
      _mm512_maskz_cvtepi32_epi8(0xFFFF, words.raw)};  // Highway takes three steps.
#else
  const auto bytes = hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<Floats>(), words));
#endif
  if (HWY_LIKELY(count >= lanes)) {
    hn::StoreU(bytes, Bytes(), target);
    return;
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  _mm_mask_storeu_epi8(target, (1U << count) - 1, bytes.raw);
#else
  std::array<std::uint8_t, lanes> buffer;
  hn::StoreU(bytes, Bytes(), buffer.data());
  std::memcpy(target, buffer.data(), count);
#endif
}

HWY_INLINE Words load_bytes(const std::uint8_t* source, std::int64_t count) {
  const hn::RebindToSigned<Floats> integers;
  if (HWY_LIKELY(count >= lanes)) {
    return hn::PromoteTo(integers, hn::LoadU(Bytes(), source));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(integers, hn::Vec<Bytes>{_mm_maskz_loadu_epi8((1U << count) - 1, source)});
#else
  std::array<std::uint8_t, lanes> buffer{};
  std::memcpy(buffer.data(), source, count);
  return hn::PromoteTo(integers, hn::LoadU(Bytes(), buffer.data()));
#endif
}

/// Reads bytes as floats, less their zero point.
struct StepReader {
  // A byte in the low bits of 2^23 is that much more. Flipping its top bit makes a signed byte an
  // unsigned one that is 128 more.
  HWY_INLINE explicit StepReader(const Quantisation& how)
      : bits(splat_word(how.is_signed ? 0x4B000080 : 0x4B000000)),
        zero(splat(0x1p23F + static_cast<float>(how.zero + (how.is_signed ? 128 : 0)))) {}

  HWY_INLINE Vector operator()(const std::uint8_t* source, std::int64_t count = lanes) const {
    return hn::Sub(as_floats(hn::Xor(load_bytes(source, count), bits)), zero);
  }

  Words bits;
  Vector zero;
};

/// Writes floats that count steps from the zero point as bytes. They must be numbers.
struct StepWriter {
  HWY_INLINE explicit StepWriter(const StepRange& range)
      : low(splat(range.low)), high(splat(range.high)), zero(splat_word(range.zero)) {}

  /// With `rounder` still added.
  HWY_INLINE Vector rounded(Vector steps) const {
    return hn::Add(hn::Min(hn::Max(steps, low), high), splat(rounder));
  }

  HWY_INLINE void operator()(Vector steps, std::uint8_t* target, std::int64_t count = lanes) const {
    store_bytes(hn::Add(as_words(rounded(steps)), zero), target, count);
  }

  Vector low;
  Vector high;
  Words zero;
};

/// Dots, as in tile-inl.hpp, of four unsigned bytes on the left and four signed ones.
struct IntegerDot {
  static constexpr std::int64_t weights_per_word = 4;
  static constexpr std::int64_t passes = 1;
  static constexpr bool has_subtotals = false;

  static HWY_INLINE Vector left_at(const float* word) { return load_splat(word); }
  static HWY_INLINE Vector weights_for(std::int64_t /*pass*/, Vector weights) { return weights; }
  static HWY_INLINE Vector add(Vector one, Vector other) {
    return as_floats(hn::Add(as_words(one), as_words(other)));
  }
  static HWY_INLINE Vector limit(Vector sum, Vector /*low*/, Vector /*high*/) { return sum; }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

/// Its first instruction saturates at 16 bits, which small factors never reach.
struct SmallDot : IntegerDot {
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
    const Vector ones = as_floats(splat_word(0x10001));
    Vector products;
    asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(left.raw), "vm"(weights.raw), "vm"(ones.raw));
  }
};

struct VnniDot : IntegerDot {
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
#if HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(weights.raw));
#else
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(weights.raw));
#endif
  }
};

inline bool has_vnni() {
  return HWY_TARGET == HWY_AVX2 ? has_avx_vnni() : has_avx512_vnni();
}

#elif HWY_ARCH_ARM_A64

/// Both factors are signed.
struct NeonDot : IntegerDot {
  static HWY_INLINE Vector left_at(const float* word) { return load_factor(word); }
  static HWY_INLINE void multiply_add(Vector& sum, Vector left, Vector weights) {
#ifndef __ARM_FEATURE_DOTPROD
    // The assembler then takes it, while the compiler keeps to what every processor has.
    asm volatile(".arch armv8.2-a+dotprod");
#endif
    asm volatile("sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sum.raw) : "w"(left.raw), "w"(weights.raw));
  }
};

#endif

}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
