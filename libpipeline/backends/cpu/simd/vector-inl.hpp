// What all vector routines share, compiled once for each instruction set. Highway's own maths is
// silently wrong out of range and for NaN, so routines use these wrappers alone.

#if defined(STAGEWISE_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STAGEWISE_VECTOR_INL
#undef STAGEWISE_VECTOR_INL
#else
#define STAGEWISE_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <array>
#include <cstdint>

// Loops over a tile's registers must vanish, or its accumulators would live in memory.
#undef STAGEWISE_UNROLLED
#define STAGEWISE_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr std::int64_t lanes = hn::MaxLanes(floats);

HWY_INLINE Vector splat(float value) {
  return hn::Set(floats, value);
}

HWY_INLINE Vector load(const float* source) {
  return hn::LoadU(floats, source);
}

HWY_INLINE void store(Vector value, float* target) {
  hn::StoreU(value, floats, target);
}

/// Reads only `count` floats, and has `filler` in the other lanes.
HWY_INLINE Vector load_some(const float* source, std::int64_t count, float filler = 0) {
  if (HWY_LIKELY(count >= lanes)) {
    return load(source);
  }
  std::array<float, lanes> buffer;
  store(splat(filler), buffer.data());
  std::copy_n(source, count, buffer.data());
  return load(buffer.data());
}

HWY_INLINE void store_some(Vector value, float* target, std::int64_t count) {
  if (HWY_LIKELY(count >= lanes)) {
    store(value, target);
    return;
  }
  std::array<float, lanes> buffer;
  store(value, buffer.data());
  std::copy_n(buffer.data(), count, target);
}

/// Keeps NaN. The bounds must be numbers.
template <typename V>
HWY_INLINE V clamp(V value, V low, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  // These instructions return their second operand when either is NaN.
  return hn::Min(high, hn::Max(low, value));
#else
  const V raised = hn::IfThenElse(hn::Lt(value, low), low, value);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
#endif
}

/// NaN if either is.
HWY_INLINE Vector larger(Vector one, Vector other) {
  return hn::IfThenElse(hn::Or(hn::Gt(one, other), hn::IsNaN(one)), one, other);
}

HWY_INLINE Vector smaller(Vector one, Vector other) {
  return hn::IfThenElse(hn::Or(hn::Lt(one, other), hn::IsNaN(one)), one, other);
}

HWY_INLINE Vector exponential(Vector x) {
  // Underflowing lanes compute with 0, since making denormals is slow on some processors.
  const auto underflows = hn::Lt(x, splat(-104));
  const Vector result = hn::Exp(floats, hn::IfThenZeroElse(underflows, hn::Min(x, splat(89))));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(underflows, result));
}

}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
