#include "libpipeline/backends/cpu/simd/reduction.hpp"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/reduction.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Long sums are made of subtotals of this many terms, which keeps their rounding error small.
constexpr std::int64_t subtotal_terms = 512;

template <Fold Kind>
constexpr float identity = Kind == Fold::Sum   ? 0
                           : Kind == Fold::Max ? -infinity
                                               : infinity;

template <Fold Kind>
HWY_INLINE Vector fold(Vector one, Vector other) {
  return Kind == Fold::Sum   ? hn::Add(one, other)
         : Kind == Fold::Max ? larger(one, other)
                             : smaller(one, other);
}

template <Fold Kind>
HWY_INLINE float fold_lanes(Vector value) {
  if (Kind == Fold::Sum || !hn::AllFalse(floats, hn::IsNaN(value))) {
    return hn::GetLane(hn::SumOfLanes(floats, value));
  }
  return hn::GetLane(Kind == Fold::Max ? hn::MaxOfLanes(floats, value)
                                       : hn::MinOfLanes(floats, value));
}

/// Folds `term(0)` to `term(count - 1)`, in two chains so that one's latency hides the other's.
template <Fold Kind, typename Term>
HWY_INLINE Vector fold_terms(std::int64_t count, const Term& term) {
  Vector total = splat(identity<Kind>);
  for (std::int64_t first = 0; first < count; first += subtotal_terms) {
    const std::int64_t last = std::min(first + subtotal_terms, count);
    Vector even = splat(identity<Kind>);
    Vector odd = even;
    std::int64_t at = first;
    for (; at + 2 <= last; at += 2) {
      even = fold<Kind>(even, term(at));
      odd = fold<Kind>(odd, term(at + 1));
    }
    even = at < last ? fold<Kind>(even, term(at)) : even;
    total = fold<Kind>(total, fold<Kind>(even, odd));
  }
  return total;
}

/// Folds `term(offset, floats left)` over the vectors of a line, and then their lanes.
template <Fold Kind, typename Term>
HWY_INLINE float fold_vectors(std::int64_t count, const Term& term) {
  const std::int64_t whole = count / lanes;
  Vector total =
      fold_terms<Kind>(whole, [&](std::int64_t at) HWY_ATTR { return term(at * lanes, lanes); });
  if (const std::int64_t rest = count - whole * lanes; rest > 0) {
    const Vector last = term(whole * lanes, rest);
    total =
        fold<Kind>(total, hn::IfThenElse(hn::FirstN(floats, rest), last, splat(identity<Kind>)));
  }
  return fold_lanes<Kind>(total);
}

template <Fold Kind>
HWY_FLATTEN float fold_line_as(const float* line, std::int64_t count) {
  return fold_vectors<Kind>(count, [=](std::int64_t at, std::int64_t rest)
                                       HWY_ATTR { return load_some(line + at, rest); });
}

float fold_line(Fold kind, const float* line, std::int64_t count) {
  return kind == Fold::Sum   ? fold_line_as<Fold::Sum>(line, count)
         : kind == Fold::Max ? fold_line_as<Fold::Max>(line, count)
                             : fold_line_as<Fold::Min>(line, count);
}

template <Fold Kind>
HWY_FLATTEN void fold_across_as(std::span<const float* const> lines, std::int64_t count,
                                float scale, float* output) {
  const auto fold_at = [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector total = fold_terms<Kind>(std::ssize(lines), [&](std::int64_t line) HWY_ATTR {
      return load_some(lines[line] + at, rest);
    });
    store_some(hn::Mul(total, splat(scale)), output + at, rest);
  };
  if (count < lanes) {
    fold_at(0, count);
    return;
  }
  // A window of a pool needs no subtotals. Three vectors share each step through its lines.
  std::int64_t at = 0;
  for (; !lines.empty() && lines.size() <= 32 && at + 3 * lanes <= count; at += 3 * lanes) {
    Vector first = load(lines[0] + at);
    Vector second = load(lines[0] + at + lanes);
    Vector third = load(lines[0] + at + 2 * lanes);
    for (const float* const line : lines.subspan(1)) {
      first = fold<Kind>(first, load(line + at));
      second = fold<Kind>(second, load(line + at + lanes));
      third = fold<Kind>(third, load(line + at + 2 * lanes));
    }
    store(hn::Mul(first, splat(scale)), output + at);
    store(hn::Mul(second, splat(scale)), output + at + lanes);
    store(hn::Mul(third, splat(scale)), output + at + 2 * lanes);
  }
  // The last vector overlaps the one before it, in place of a partial one.
  for (; at < count; at += lanes) {
    fold_at(std::min(at, count - lanes), lanes);
  }
}

void fold_across(Fold kind, std::span<const float* const> lines, std::int64_t count, float scale,
                 float* output) {
  const auto routine = kind == Fold::Sum   ? fold_across_as<Fold::Sum>
                       : kind == Fold::Max ? fold_across_as<Fold::Max>
                                           : fold_across_as<Fold::Min>;
  routine(lines, count, scale, output);
}

/// A line with NaN may give anything, since its sum of powers is NaN anyway.
HWY_INLINE float largest_of(const float* line, std::int64_t length) {
  Vector largest = splat(-infinity);
  for_vectors(length, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    largest = hn::Max(largest, load_some(line + at, rest, -infinity));
  });
  return hn::GetLane(hn::MaxOfLanes(floats, largest));
}

/// Each pass goes over so many lines, so that none waits for the folding of a line's lanes.
constexpr std::int64_t lines_a_pass = 4;

/// Takes some lines, less their largest numbers, to the output: as they are, or as powers of e. The
/// sums of the powers go to `sums`.
template <bool Logarithm>
HWY_INLINE void shift_lines(const Lines& lines, std::int64_t first, std::int64_t count,
                            float* sums) {
  const std::int64_t length = lines.length;
  for (std::int64_t line = 0; line < count; ++line) {
    sums[line] = largest_of(lines.input + (first + line) * lines.stride, length);
  }
  for (std::int64_t line = 0; line < count; ++line) {
    const float* const input = lines.input + (first + line) * lines.stride;
    float* const output = lines.output + (first + line) * lines.stride;
    const Vector largest = splat(sums[line]);
    sums[line] = fold_vectors<Fold::Sum>(length, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
      const Vector shifted = hn::Sub(load_some(input + at, rest), largest);
      const Vector power = power_of_two(hn::Mul(shifted, splat(log2_of_e)));
      store_some(Logarithm ? shifted : power, output + at, rest);
      return power;
    });
  }
}

HWY_FLATTEN void powers(const Lines& lines, float* sums) {
  for (std::int64_t first = 0; first < lines.count; first += lines_a_pass) {
    shift_lines<false>(lines, first, std::min(lines_a_pass, lines.count - first), sums + first);
  }
}

template <bool Logarithm>
HWY_FLATTEN void softmax_as(const Lines& lines) {
  for (std::int64_t first = 0; first < lines.count; first += lines_a_pass) {
    const std::int64_t count = std::min(lines_a_pass, lines.count - first);
    std::array<float, lines_a_pass> sums;
    shift_lines<Logarithm>(lines, first, count, sums.data());
    for (std::int64_t line = 0; line < count; ++line) {
      float* const output = lines.output + (first + line) * lines.stride;
      const Vector norm = splat(Logarithm ? std::log(sums[line]) : 1 / sums[line]);
      for_vectors(lines.length, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
        const Vector value = load_some(output + at, rest);
        store_some(Logarithm ? hn::Sub(value, norm) : hn::Mul(value, norm), output + at, rest);
      });
    }
  }
}

void softmax(const Lines& lines, bool logarithm) {
  (logarithm ? softmax_as<true> : softmax_as<false>)(lines);
}

HWY_FLATTEN void layer_norm(const float* line, const float* scale, const float* shift,
                            float epsilon, bool centres, float* output, std::int64_t count) {
  const auto length = static_cast<float>(count);
  const Vector mean = splat(centres ? fold_line_as<Fold::Sum>(line, count) / length : 0);
  const float squares =
      fold_vectors<Fold::Sum>(count, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
        const Vector deviation = hn::Sub(load_some(line + at, rest), mean);
        return hn::Mul(deviation, deviation);
      });
  const Vector inverse = splat(1 / std::sqrt(squares / length + epsilon));
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector standard = hn::Mul(hn::Sub(load_some(line + at, rest), mean), inverse);
    store_some(hn::MulAdd(standard, load_some(scale + at, rest), load_some(shift + at, rest)),
               output + at, rest);
  });
}

HWY_FLATTEN void dot_lines(const float* other, const Lines& shared, float scale) {
  const Lines lines = shared;  // A copy, which no store can be taken to change.
  for (std::int64_t line = 0; line < lines.count; ++line) {
    Vector sum = splat(0);
    for_vectors(lines.length, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
      sum = hn::MulAdd(load_some(other + at, rest),
                       load_some(lines.input + line * lines.stride + at, rest), sum);
    });
    lines.output[line] = scale * fold_lanes<Fold::Sum>(sum);
  }
}

HWY_FLATTEN void weigh_lines(const float* weights, const Lines& shared) {
  const Lines lines = shared;
  for_vectors(lines.length, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector sum = fold_terms<Fold::Sum>(lines.count, [&](std::int64_t line) HWY_ATTR {
      return hn::Mul(splat(weights[line]), load_some(lines.input + line * lines.stride + at, rest));
    });
    store_some(sum, lines.output + at, rest);
  });
}

HWY_FLATTEN void sum_deviations(const float* centres, const Lines& shared) {
  const Lines lines = shared;
  for_vectors(lines.length, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
    const Vector centre = load_some(centres + at, rest);
    Vector sum = splat(0);
    Vector squares = sum;
    for (std::int64_t line = 0; line < lines.count; ++line) {
      const Vector deviation =
          hn::Sub(load_some(lines.input + line * lines.stride + at, rest), centre);
      sum = hn::Add(sum, deviation);
      squares = hn::MulAdd(deviation, deviation, squares);
    }
    store_some(sum, lines.output + at, rest);
    store_some(squares, lines.output + lines.length + at, rest);
  });
}

HWY_FLATTEN void blend_lines(const float* input, std::span<const WeightedLine> lines,
                             std::int64_t count, float* output) {
  // Adding to minus zero changes no number.
  const Vector start = splat(lines.empty() ? 0 : -0.0F);
  for_vectors(count, [=](std::int64_t at, std::int64_t rest) HWY_ATTR {
    Vector sum = start;
    for (const auto [offset, weight] : lines) {
      sum = hn::MulAdd(load_some(input + offset + at, rest), splat(weight), sum);
    }
    store_some(sum, output + at, rest);
  });
}

ReductionRoutines routines() {
  return {fold_line,  fold_across, blend_lines, softmax,       powers,
          layer_norm, dot_lines,   weigh_lines, sum_deviations};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(reduction_routines)
