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
#include <utility>

// Loops over a tile's registers must vanish, or its accumulators would live in memory.
#undef STAGEWISE_UNROLLED
#define STAGEWISE_UNROLLED _Pragma("GCC unroll 32")

// Likewise for a lambda that touches them.
#undef STAGEWISE_INLINED
#define STAGEWISE_INLINED HWY_ATTR __attribute__((always_inline))

// Ends a file of routines. It defines `name()` to return the `routines()` of the best instruction
// set that the processor has.
#undef STAGEWISE_DISPATCH
#if HWY_ONCE
#define STAGEWISE_DISPATCH(name)             \
  namespace stagewise::cpu {                 \
  HWY_EXPORT(routines);                      \
  auto name() -> decltype(name()) {          \
    return HWY_DYNAMIC_DISPATCH(routines)(); \
  }                                          \
  }
#else
#define STAGEWISE_DISPATCH(name)
#endif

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

/// The same bits as integers.
using Words = hn::Vec<hn::RebindToSigned<Floats>>;

HWY_INLINE Words splat_word(std::int32_t value) {
  return hn::Set(hn::RebindToSigned<Floats>(), value);
}

HWY_INLINE Words as_words(Vector value) {
  return hn::BitCast(hn::RebindToSigned<Floats>(), value);
}

HWY_INLINE Vector as_floats(Words value) {
  return hn::BitCast(floats, value);
}

HWY_INLINE Vector load(const float* source) {
  return hn::LoadU(floats, source);
}

/// One word in every lane. On Zen, the instruction for floats takes a turn on an arithmetic unit,
/// and that for integers does not.
HWY_INLINE Vector load_splat(const float* source) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  Vector all;
  asm("vpbroadcastd %1, %0" : "=v"(all.raw) : "m"(*source));
  return all;
#elif HWY_ARCH_ARM_A64
  // Left to itself, GCC 14 loads so many words ahead that a tile's sums lose their registers.
  Vector all;
  asm volatile("ld1r {%0.4s}, %1" : "=w"(all.raw) : "Q"(*source));
  return all;
#else
  return splat(*source);
#endif
}

/// One word, for `accumulate_by` and its like. NEON multiplies by a register's first lane, which
/// saves it the broadcast; elsewhere the word is in every lane.
HWY_INLINE Vector load_factor(const float* source) {
#if HWY_ARCH_ARM_A64
  Vector first;
  asm volatile("ldr %s0, %1" : "=w"(first.raw) : "m"(*source));
  return first;
#else
  return load_splat(source);
#endif
}

HWY_INLINE void store(Vector value, float* target) {
  hn::StoreU(value, floats, target);
}

/// Reads only `count` floats, and has `filler` in the other lanes.
HWY_INLINE Vector load_some(const float* source, std::int64_t count, float filler = 0) {
  if (HWY_LIKELY(count >= lanes)) {
    return load(source);
  }
#if HWY_ARCH_X86 && !HWY_MEM_OPS_MIGHT_FAULT
  const auto wanted = hn::FirstN(floats, count);
  return hn::IfThenElse(wanted, hn::MaskedLoad(wanted, floats, source), splat(filler));
#else
  std::array<float, lanes> buffer;
  store(splat(filler), buffer.data());
  std::copy_n(source, count, buffer.data());
  return load(buffer.data());
#endif
}

HWY_INLINE void store_some(Vector value, float* target, std::int64_t count) {
  if (HWY_LIKELY(count >= lanes)) {
    store(value, target);
    return;
  }
#if HWY_ARCH_X86 && !HWY_MEM_OPS_MIGHT_FAULT
  hn::BlendedStore(value, hn::FirstN(floats, count), floats, target);
#else
  std::array<float, lanes> buffer;
  store(value, buffer.data());
  std::copy_n(buffer.data(), count, target);
#endif
}

/// Calls `visit(offset, floats)` for each vector of a line, the last of which may be partial.
template <typename Visit>
HWY_INLINE void for_vectors(std::int64_t count, const Visit& visit) {
  std::int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    visit(at, lanes);
  }
  if (at < count) {
    visit(at, count - at);
  }
}

/// `sum += one * other`, in place and in this order. Left to itself in unrolled code, GCC moves
/// accumulators between registers until it runs out, and then keeps some in memory.
template <typename V>
HWY_INLINE void accumulate(V& sum, V one, V other) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(one.raw), "v"(other.raw));
#elif HWY_ARCH_ARM_A64
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum.raw) : "w"(one.raw), "w"(other.raw));
#else
  sum = hn::MulAdd(one, other, sum);
#endif
}

/// The same with a `factor` from `load_factor`.
HWY_INLINE void accumulate_by(Vector& sum, Vector factor, Vector other) {
#if HWY_ARCH_ARM_A64
  // Given `sum.raw` itself, GCC may write each result to memory as well.
  auto raw = sum.raw;
  asm volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(raw) : "w"(factor.raw), "w"(other.raw));
  sum.raw = raw;
#else
  accumulate(sum, factor, other);
#endif
}

/// Whether the processor converts float16. Highway's own conversion neither rounds nor keeps NaN.
inline constexpr bool converts_float16 =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64;

/// A tile of accumulators.
template <std::size_t Rows, std::size_t Vectors>
using Registers = std::array<std::array<Vector, Vectors>, Rows>;

template <std::size_t Rows, std::size_t Vectors, std::int64_t... Places>
HWY_INLINE void for_registers(Registers<Rows, Vectors>& registers, const auto& visit,
                              std::integer_sequence<std::int64_t, Places...> /*all*/) {
  constexpr std::int64_t width = Vectors;
  (visit(registers[Places / width][Places % width], Places / width, Places % width), ...);
}

/// Calls `visit(accumulator, row, vector)` for each. There is no loop, since GCC may settle that
/// an array lives in memory before it has unrolled one.
template <std::size_t Rows, std::size_t Vectors>
HWY_INLINE void for_registers(Registers<Rows, Vectors>& registers, const auto& visit) {
  for_registers(registers, visit, std::make_integer_sequence<std::int64_t, Rows * Vectors>());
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

/// With the coefficients from the highest power down.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

inline constexpr float log2_of_e = 1.44269504F;

/// 2^x within 2 ulp, in half the steps of `exponential`. It is 0 below -126.5 and infinite above
/// 127.5.
HWY_INLINE Vector power_of_two(Vector x) {
  x = clamp(x, splat(-127), splat(128));
  // Adding 1.5 * 2^23 + 127 leaves the biased exponent of the nearest power of 2 in the low bits.
  const Vector rounder = splat(12583039.0F);
  const Vector biased = hn::Add(x, rounder);
  // A minimax fit from -1/2 to 1/2.
  const Vector rest = polynomial(hn::Sub(x, hn::Sub(biased, rounder)), 0.00132647387F,
                                 0.00967151667F, 0.0555073375F, 0.24022242F, 0.693146978F, 1.0F);
  return hn::Mul(rest, as_floats(hn::ShiftLeft<23>(as_words(biased))));
}

}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
