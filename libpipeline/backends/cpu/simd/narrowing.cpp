#include "libpipeline/backends/cpu/simd/narrowing.hpp"

#include <cstring>

#include "libpipeline/backends/cpu/simd/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/narrowing.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

/// The nearest bfloat16 in the low half of each word, with its sign in the high half.
HWY_INLINE Words rounded_half(Vector value) {
  const hn::RebindToUnsigned<Floats> naturals;
  const auto bits = hn::BitCast(naturals, value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(naturals, 1));
  const auto nearest = hn::Add(hn::Add(bits, odd), hn::Set(naturals, 0x7FFF));
  const Vector quiet_nan = as_floats(splat_word(0x7FC00000));
  return hn::ShiftRight<16>(
      as_words(hn::IfThenElse(hn::IsNaN(value), quiet_nan, hn::BitCast(floats, nearest))));
}

/// Stores the first `count` words as a narrower type, which they must fit.
template <typename T>
HWY_INLINE void store_narrow(Words words, void* target, std::int64_t count) {
  const hn::Rebind<T, Floats> narrow;
  std::array<T, lanes> buffer;
  hn::StoreU(hn::DemoteTo(narrow, words), narrow, buffer.data());
  std::memcpy(target, buffer.data(), count * sizeof(T));
}

HWY_FLATTEN void to_bfloat16(const float* input, float* output, std::int64_t count) {
  auto* const bytes = reinterpret_cast<std::byte*>(output);
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    store_narrow<std::int16_t>(rounded_half(load_some(input + at, rest)), bytes + 2 * at, rest);
  });
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// One instruction in place of twenty.
HWY_FLATTEN void to_bfloat16_natively(const float* input, float* output, std::int64_t count) {
  for (; count >= 2 * lanes; count -= 2 * lanes, input += 2 * lanes, output += lanes) {
    Vector pairs;
    asm("vcvtne2ps2bf16 %2, %1, %0"
        : "=v"(pairs.raw)
        : "v"(load(input + lanes).raw), "v"(load(input).raw));
    store(pairs, output);
  }
  to_bfloat16(input, output, count);
}
#endif

HWY_FLATTEN void pair_bfloat16(const float* first, const float* second, float* output,
                               std::int64_t count) {
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Words low = hn::And(rounded_half(load_some(first + at, rest)), splat_word(0xFFFF));
    const Words high = hn::ShiftLeft<16>(rounded_half(load_some(second + at, rest)));
    store_some(as_floats(hn::Or(low, high)), output + at, rest);
  });
}

HWY_INLINE Vector number_or_zero(Vector value) {
  return hn::IfThenZeroElse(hn::IsNaN(value), value);
}

HWY_FLATTEN Bounds range_of(const float* input, std::int64_t count) {
  Vector least = splat(0);
  Vector most = least;
  for_vectors(count, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector value = number_or_zero(load_some(input + at, rest));
    least = hn::Min(least, value);
    most = hn::Max(most, value);
  });
  return {hn::GetLane(hn::MinOfLanes(floats, least)), hn::GetLane(hn::MaxOfLanes(floats, most))};
}

template <typename T>
HWY_FLATTEN void quantise_as(Quantisation how, const float* input, std::uint8_t* output,
                             std::int64_t count) {
  const Vector scale = splat(how.scale);
  const Vector zero = splat(static_cast<float>(how.zero));
  const Vector low = splat(std::numeric_limits<T>::min());
  const Vector high = splat(std::numeric_limits<T>::max());
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    // A true quotient, since the reciprocal's rounding would decide ties otherwise.
    const Vector steps = hn::Round(hn::Div(load_some(input + at, rest), scale));
    const Vector level = clamp(number_or_zero(hn::Add(steps, zero)), low, high);
    // Adding 1.5 * 2^23 leaves a small whole number in the low bits.
    const Vector rounder = splat(12582912.0F);
    store_narrow<T>(hn::Sub(as_words(hn::Add(level, rounder)), as_words(rounder)), output + at,
                    rest);
  });
}

void quantise(Quantisation how, const float* input, std::uint8_t* output, std::int64_t count) {
  (how.is_signed ? quantise_as<std::int8_t> : quantise_as<std::uint8_t>)(how, input, output, count);
}

HWY_FLATTEN void dequantise(Quantisation how, const std::uint8_t* input, float* output,
                            std::int64_t count) {
  // Flipping its top bit makes a signed byte an unsigned one that is 128 more.
  const Words flip = splat_word(how.is_signed ? 128 : 0);
  const Words zero = hn::Add(splat_word(how.zero), flip);
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    std::array<std::uint8_t, lanes> buffer{};
    std::memcpy(buffer.data(), input + at, rest);
    const Words level = hn::PromoteTo(hn::RebindToSigned<Floats>(),
                                      hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), buffer.data()));
    const Vector steps = hn::ConvertTo(floats, hn::Sub(hn::Xor(level, flip), zero));
    store_some(hn::Mul(steps, splat(how.scale)), output + at, rest);
  });
}

HWY_FLATTEN void scale_sums(const ScaledSums& shared, float* sums, std::int64_t count) {
  const ScaledSums how = shared;  // A copy, which no store can be taken to change.
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    Words sum = as_words(load_some(sums + at, rest));
    if (how.row_sum != 0) {
      const Vector zeros = load_some(reinterpret_cast<const float*>(how.zeros) + at, rest);
      sum = hn::Sub(sum, hn::Mul(splat_word(how.row_sum), as_words(zeros)));
    }
    if (how.scales == nullptr) {
      store_some(as_floats(sum), sums + at, rest);
      return;
    }
    const Vector scale = load_some(how.scales + at, rest);
    store_some(hn::MulAdd(hn::ConvertTo(floats, sum), scale, load_some(how.shifts + at, rest)),
               sums + at, rest);
  });
}

NarrowingRoutines routines() {
  NarrowingRoutines all{to_bfloat16, pair_bfloat16, range_of, quantise, dequantise, scale_sums};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  all.to_bfloat16 = has_avx512_bfloat16() ? to_bfloat16_natively : to_bfloat16;
#endif
  return all;
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(narrowing_routines)
