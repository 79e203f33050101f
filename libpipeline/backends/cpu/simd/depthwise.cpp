#include "libpipeline/backends/cpu/simd/depthwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

template <std::int64_t Taps, std::int64_t Stride, typename Tag>
HWY_INLINE void convolve_channels(Tag tag, const Strip& strip, std::int64_t channel) {
  constexpr std::int64_t span = (strip_width - 1) * Stride + Taps;
  std::array<hn::Vec<Tag>, strip_width> sums;
  STAGEWISE_UNROLLED
  for (std::int64_t x = 0; x < strip_width; ++x) {
    sums[x] = hn::LoadU(tag, strip.bias + channel);
  }

  const float* const* pixels = strip.pixels;
  for (const float* const line : strip.weights) {
    std::array<hn::Vec<Tag>, Taps> weights;
    STAGEWISE_UNROLLED
    for (std::int64_t tap = 0; tap < Taps; ++tap) {
      weights[tap] = hn::LoadU(tag, line + tap * strip.channels + channel);
    }
    STAGEWISE_UNROLLED
    for (std::int64_t source = 0; source < span; ++source) {
      const auto value = hn::LoadU(tag, pixels[source] + channel);
      STAGEWISE_UNROLLED
      for (std::int64_t tap = 0; tap < Taps; ++tap) {
        const std::int64_t x = (source - tap) / Stride;
        if (source >= tap && (source - tap) % Stride == 0 && x < strip_width) {
          accumulate(sums[x], value, weights[tap]);
        }
      }
    }
    pixels += span;
  }

  const auto low = hn::Set(tag, strip.bounds.low);
  const auto high = hn::Set(tag, strip.bounds.high);
  STAGEWISE_UNROLLED
  for (std::int64_t x = 0; x < strip_width; ++x) {
    if (x < strip.count) {
      hn::StoreU(clamp(sums[x], low, high), tag, strip.output + x * strip.channels + channel);
    }
  }
}

template <std::int64_t Taps, std::int64_t Stride>
void convolve(const Strip& shared) {
  const Strip strip = shared;  // A copy, which no store can be taken to change.
  if (strip.channels < lanes) {
    for (std::int64_t channel = 0; channel < strip.channels; ++channel) {
      convolve_channels<Taps, Stride>(hn::CappedTag<float, 1>(), strip, channel);
    }
    return;
  }
  // The last vector overlaps the one before it, in place of a partial one.
  for (std::int64_t channel = 0; channel < strip.channels; channel += lanes) {
    convolve_channels<Taps, Stride>(floats, strip, std::min(channel, strip.channels - lanes));
  }
}

template <std::int64_t Taps, std::int64_t Stride>
constexpr StripRoutine strip_routine{Taps, Stride, convolve<Taps, Stride>};

DepthwiseRoutines routines() {
  static constexpr std::array all{strip_routine<3, 1>, strip_routine<3, 2>, strip_routine<5, 1>,
                                  strip_routine<5, 2>, strip_routine<7, 1>, strip_routine<1, 1>};
  return all;
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stagewise::cpu {

HWY_EXPORT(routines);

DepthwiseRoutines depthwise_routines() {
  return HWY_DYNAMIC_DISPATCH(routines)();
}

}  // namespace stagewise::cpu
#endif
