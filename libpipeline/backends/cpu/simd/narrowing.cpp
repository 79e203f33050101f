#include "libpipeline/backends/cpu/simd/narrowing.hpp"

#include <cstring>

#include "libpipeline/backends/cpu/simd/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/narrowing.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/bytes-inl.hpp"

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

HWY_FLATTEN void pair_bfloat16_natively(const float* first, const float* second, float* output,
                                        std::int64_t count) {
  // Half word `2 * i` is to be half word `i` of the rounded floats, and the next one `16 + i`.
  const Words places =
      hn::Add(hn::Mul(hn::Iota(hn::RebindToSigned<Floats>(), 0), splat_word(0x10001)),
              splat_word(0x100000));
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    Vector pairs;
    asm("vcvtne2ps2bf16 %2, %1, %0\n\tvpermw %0, %3, %0"
        : "=&v"(pairs.raw)
        : "v"(load_some(second + at, rest).raw), "v"(load_some(first + at, rest).raw),
          "v"(places.raw));
    store_some(pairs, output + at, rest);
  });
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

HWY_FLATTEN void quantise(Quantisation how, const float* input, std::uint8_t* output,
                          std::int64_t count) {
  const Vector scale = splat(how.scale);
  const Vector level_0 = splat(static_cast<float>(-how.zero));
  const StepWriter write(StepRange::of({1, how.zero, how.is_signed}));
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    // A true quotient, since the reciprocal's rounding would decide ties otherwise.
    const Vector steps = hn::Div(load_some(input + at, rest), scale);
    write(hn::IfThenElse(hn::IsNaN(steps), level_0, steps), output + at, rest);
  });
}

HWY_FLATTEN void dequantise(Quantisation how, const std::uint8_t* input, float* output,
                            std::int64_t count) {
  const StepReader read(how);
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    store_some(hn::Mul(read(input + at, rest), splat(how.scale)), output + at, rest);
  });
}

/// Column by column, so that the scales stay in registers.
template <bool HasZeros, bool HasResidual>
HWY_FLATTEN void requantise_as(const Requantising& shared) {
  const Requantising how = shared;  // A copy, which no store can be taken to change.
  const StepWriter write(how.range);
  const StepWriter write_total(how.residual.range);
  const StepReader read(how.residual.levels);
  for_vectors(how.columns, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector scale = load_some(how.scales + at, rest);
    const Vector shift = load_some(how.shifts + at, rest);
    const Words zeros =
        HasZeros ? as_words(load_some(reinterpret_cast<const float*>(how.zeros) + at, rest))
                 : splat_word(0);
    for (std::int64_t row = 0; row < how.rows; ++row) {
      Words sum = as_words(load_some(how.sums + row * how.sums_stride + at, rest));
      sum = HasZeros ? hn::Sub(sum, hn::Mul(splat_word(how.row_sums[row]), zeros)) : sum;
      const Vector steps = hn::MulAdd(hn::ConvertTo(floats, sum), scale, shift);
      const std::int64_t place = row * how.output_stride + at;
      if (HasResidual) {
        const Vector own =
            hn::Mul(hn::Sub(write.rounded(steps), splat(rounder)), splat(how.residual.own_scale));
        write_total(hn::MulAdd(read(how.residual.bytes + place, rest),
                               splat(how.residual.levels.scale), own),
                    how.output + place, rest);
      } else {
        write(steps, how.output + place, rest);
      }
    }
  });
}

void requantise(const Requantising& how) {
  static constexpr std::array forms{requantise_as<false, false>, requantise_as<false, true>,
                                    requantise_as<true, false>, requantise_as<true, true>};
  forms[(how.row_sums != nullptr ? 2 : 0) + (how.residual.bytes != nullptr ? 1 : 0)](how);
}

HWY_INLINE void largest_bytes(const BytePool& pool, std::uint8_t* output) {
  const hn::ScalableTag<std::uint8_t> all;
  constexpr std::int64_t width = hn::MaxLanes(all);
  const std::uint8_t flip = pool.input.is_signed ? 128 : 0;
  std::int64_t at = 0;
  for (; at + width <= pool.channels; at += width) {
    auto largest = hn::Zero(all);
    for (const std::uint8_t* const tap : pool.taps) {
      largest = hn::Max(largest, hn::Xor(hn::LoadU(all, tap + at), hn::Set(all, flip)));
    }
    hn::StoreU(hn::Xor(largest, hn::Set(all, flip)), all, output + at);
  }
  for_vectors(pool.channels - at, [&](std::int64_t more, std::int64_t rest) HWY_ATTR {
    Words largest = splat_word(0);
    for (const std::uint8_t* const tap : pool.taps) {
      largest = hn::Max(largest, hn::Xor(load_bytes(tap + at + more, rest), splat_word(flip)));
    }
    store_bytes(hn::Xor(largest, splat_word(flip)), output + at + more, rest);
  });
}

HWY_FLATTEN void pool_bytes(const BytePool& shared, std::uint8_t* output) {
  const BytePool pool = shared;
  if (pool.count == 0) {
    largest_bytes(pool, output);
    return;
  }
  const StepWriter write(StepRange::of(pool.output));
  const Words flip = splat_word(pool.input.is_signed ? 128 : 0);
  const Words zero = hn::Add(splat_word(pool.input.zero), flip);
  for_vectors(pool.channels, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    Words sum = splat_word(0);
    for (const std::uint8_t* const tap : pool.taps) {
      sum = hn::Add(sum, hn::Sub(hn::Xor(load_bytes(tap + at, rest), flip), zero));
    }
    const Vector mean =
        hn::Div(hn::Mul(hn::ConvertTo(floats, sum), splat(pool.input.scale)), splat(pool.count));
    write(hn::Div(mean, splat(pool.output.scale)), output + at, rest);
  });
}

using Halves = hn::Rebind<hwy::float16_t, Floats>;

void to_float16(const float* input, Float16* output, std::int64_t count) {
  std::int64_t at = 0;
  for (; converts_float16 && at + lanes <= count; at += lanes) {
    hn::StoreU(hn::DemoteTo(Halves(), load(input + at)), Halves(),
               reinterpret_cast<hwy::float16_t*>(output + at));
  }
  std::transform(input + at, input + count, output + at, convert_number<Float16, float>);
}

void from_float16(const Float16* input, float* output, std::int64_t count) {
  std::int64_t at = 0;
  for (; converts_float16 && at + lanes <= count; at += lanes) {
    store(hn::PromoteTo(floats,
                        hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(input + at))),
          output + at);
  }
  std::copy(input + at, input + count, output + at);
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
  NarrowingRoutines all{to_bfloat16, pair_bfloat16, range_of,   quantise,   dequantise,
                        scale_sums,  requantise,    pool_bytes, to_float16, from_float16};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (has_avx512_bfloat16()) {
    all.to_bfloat16 = to_bfloat16_natively;
    all.pair_bfloat16 = pair_bfloat16_natively;
  }
#endif
  return all;
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(narrowing_routines)
