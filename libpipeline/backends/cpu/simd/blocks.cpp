#include "libpipeline/backends/cpu/simd/blocks.hpp"

#include <bit>
#include <cstring>

#include "graph/ops/block_weights.hpp"
#include "libpipeline/backends/cpu/simd/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/blocks.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/bytes-inl.hpp"
#include "libpipeline/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

using Line = std::array<Vector, tile_vectors>;

HWY_INLINE Words shifted_down(const float* words, int bits) {
  return hn::ShiftRightSame(as_words(load(words)), bits);
}

HWY_INLINE Vector scales_at(const float* block, std::int64_t vector, bool are_half) {
  const auto* const halves = reinterpret_cast<const hwy::float16_t*>(block) + vector * lanes;
  return are_half ? hn::PromoteTo(floats, hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), halves))
                  : load(block + vector * lanes);
}

/// Reads a panel's weights as floats, line after line.
template <Coding Kind>
class Widener {
 public:
  static constexpr int bits = bits_of(Kind);
  static constexpr int per_word = 32 / bits;

  HWY_INLINE Widener(const BlockFormat& format, const float* panel)
      : format_(format), next_(panel) {
    for (int level = 0; level < 16; ++level) {
      table_[level] =
          Kind == Coding::Codes ? format.codes[level] : static_cast<float>(level % (1 << bits));
    }
  }

  /// Calls `visit(k, weights)` for each step `k` through the next block's depth.
  template <typename Visit>
  HWY_INLINE void read_block(const Visit& visit) {
    Line scales;
    Line offsets;
    const float* const zeros = next_ + format_.scale_floats(panel_width);
    STAGEWISE_UNROLLED
    for (std::int64_t v = 0; v < tile_vectors; ++v) {
      const Vector own = format_.has_zeros ? load(zeros + v * lanes) : splat(0);
      scales[v] = scales_at(next_, v, format_.has_half_scales);
      offsets[v] = hn::Mul(hn::Sub(splat(-format_.usual_zero), own), scales[v]);
    }
    next_ = zeros + (format_.has_zeros ? panel_width : 0);
    for (std::int64_t first = 0; first < format_.block; first += per_word, next_ += panel_width) {
      prefetch_rows<1, panel_width>(next_ + prefetch_floats, 0);
      STAGEWISE_UNROLLED
      for (int k = 0; k < per_word; ++k) {
        Line weights;
        STAGEWISE_UNROLLED
        for (std::int64_t v = 0; v < tile_vectors; ++v) {
          weights[v] = hn::MulAdd(level_at(next_ + v * lanes, k), scales[v], offsets[v]);
        }
        visit(first + k, weights);
      }
    }
  }

  static constexpr std::int64_t prefetch_floats = 512;

 private:
  HWY_INLINE Vector level_at(const float* words, int k) const {
    if constexpr (bits == 16) {
      using Half = std::conditional_t<Kind == Coding::Float16, hwy::float16_t, hwy::bfloat16_t>;
      return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<Half, Floats>(),
                                             reinterpret_cast<const Half*>(words) + k * lanes));
    } else {
      const int shift = 8 * (k % 4) + bits * (k / 4);
      const Words shifted = shifted_down(words, shift);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
      if (bits < 8) {
        // It looks at four bits of each index, so it masks and converts in one step.
        return Vector{_mm512_permutexvar_ps(shifted.raw, load(table_.data()).raw)};
      }
#elif HWY_ARCH_ARM_A64
      if (Kind == Coding::Codes) {
        // NEON has no gather, and Highway's stand-in goes through memory twice.
        const auto code = [&](int lane) {
          return format_.codes[std::bit_cast<std::uint32_t>(words[lane]) >> shift & 15];
        };
        return Vector(float32x4_t{code(0), code(1), code(2), code(3)});
      }
#endif
      const Words level = hn::And(shifted, splat_word((1 << bits) - 1));
      return Kind == Coding::Codes ? hn::GatherIndex(floats, table_.data(), level)
                                   : hn::ConvertTo(floats, level);
    }
  }

  const BlockFormat& format_;
  const float* next_;
  std::array<float, 16> table_;
};

template <Coding Kind>
HWY_FLATTEN void widen_as(const BlockFormat& format, const float* panel, std::int64_t blocks,
                          float* target) {
  Widener<Kind> widener(format, panel);
  for (std::int64_t block = 0; block < blocks; ++block, target += format.block * panel_width) {
    widener.read_block([&](std::int64_t k, const Line& weights) HWY_ATTR {
      STAGEWISE_UNROLLED
      for (std::int64_t v = 0; v < tile_vectors; ++v) {
        store(weights[v], target + k * panel_width + v * lanes);
      }
    });
  }
}

template <Coding Kind, std::size_t Rows>
HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockTile& tile) {
  Widener<Kind> widener(tile.format, tile.panel);
  const std::int64_t chunk_blocks = block_chunk / tile.format.block;
  const std::int64_t stride = tile.left_stride;
  const float* left = tile.left;
  for (std::int64_t first = 0; first < tile.blocks; first += chunk_blocks) {
    Sums<FloatDot, Rows, tile_vectors> chunk;
    chunk.start(first == 0 ? tile.bias : no_bias.data());
    for (std::int64_t count = std::min(chunk_blocks, tile.blocks - first); count > 0;
         --count, left += tile.format.block) {
      widener.read_block([&](std::int64_t k, const Line& weights) STAGEWISE_INLINED {
        Vector factor = splat(0);
        for_registers(chunk.sums, [&](Vector& sum, auto r, auto v) STAGEWISE_INLINED {
          factor = v == 0 ? load_factor(left + r * stride + k) : factor;
          accumulate_by(sum, factor, weights[v]);
        });
      });
    }
    if (first > 0) {
      chunk.add_residual(tile.sums, panel_width);
    }
    chunk.set_aside(tile.sums);
  }
}

/// With more, NEON's registers would not hold the sums beside the weights and their scales.
inline constexpr std::int64_t few_rows = HWY_ARCH_ARM_A64 ? 3 : 4;

template <Coding Kind>
void multiply_few_as(const BlockTile& tile) {
  static constexpr auto by_rows = []<std::size_t... Less>(std::index_sequence<Less...>) {
    return std::array{multiply_rows<Kind, Less + 1>...};
  }
  (std::make_index_sequence<few_rows>());
  by_rows[tile.rows - 1](tile);
}

void multiply_few(const BlockTile& tile) {
  using enum Coding;
  static constexpr std::array by_coding{multiply_few_as<TwoBits>,   multiply_few_as<FourBits>,
                                        multiply_few_as<EightBits>, multiply_few_as<Codes>,
                                        multiply_few_as<Float16>,   multiply_few_as<BFloat16>};
  by_coding[static_cast<int>(tile.format.coding)](tile);
}

void widen(const BlockFormat& format, const float* panel, std::int64_t blocks, float* target) {
  using enum Coding;
  static constexpr std::array by_coding{widen_as<TwoBits>, widen_as<FourBits>, widen_as<EightBits>,
                                        widen_as<Codes>,   widen_as<Float16>,  widen_as<BFloat16>};
  by_coding[static_cast<int>(format.coding)](format, panel, blocks, target);
}

inline constexpr std::int64_t rounded_rows = tile_vectors == 4 ? 6 : 4;

/// NEON's dot product takes the levels as signed, so it takes those of 8 bits less 128.
constexpr int level_offset(std::int64_t bits) {
  return HWY_ARCH_ARM_A64 && bits == 8 ? 128 : 0;
}

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64

/// The exact sums of one block. On x86 the levels are the unsigned factor, and the row the signed.
template <typename Dot, int Bits, std::size_t Rows, std::size_t Vectors>
HWY_INLINE void add_levels(Registers<Rows, Vectors>& sums, const float* left, std::int64_t stride,
                           const float* words, std::int64_t lines) {
  for (std::int64_t line = 0; line < lines; ++line, words += panel_width, left += 8 / Bits) {
    STAGEWISE_UNROLLED
    for (int field = 0; field < 8 / Bits; ++field) {
      std::array<Vector, Vectors> levels;
      STAGEWISE_UNROLLED
      for (std::size_t v = 0; v < Vectors; ++v) {
        const auto mask = static_cast<std::int32_t>(0x01010101U * ((1U << Bits) - 1));
        const auto flip = static_cast<std::int32_t>(0x01010101U * level_offset(Bits));
        const Words own = hn::And(shifted_down(words + v * lanes, Bits * field), splat_word(mask));
        levels[v] = as_floats(hn::Xor(own, splat_word(flip)));
      }
      Vector bytes = splat(0);
      for_registers(sums, [&](Vector& sum, auto r, auto v) STAGEWISE_INLINED {
        bytes = v == 0 ? Dot::left_at(left + r * stride + field) : bytes;
        HWY_ARCH_ARM_A64 ? Dot::multiply_add(sum, bytes, levels[v])
                         : Dot::multiply_add(sum, levels[v], bytes);
      });
    }
  }
}

/// Some of a panel's vectors, from the `first` on: so few that their totals stay in registers.
template <typename Dot, int Bits, std::size_t Rows, std::size_t Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_rounded_part(const BlockTile& tile, std::int64_t first) {
  const bool has_zeros = tile.format.has_zeros;
  const std::int64_t scale_floats = tile.format.scale_floats(panel_width);
  const std::int64_t words = tile.format.block / 4;
  const std::int64_t lines = words * Bits / 8;
  const std::int64_t stride = tile.left_stride;
  const std::int64_t ahead_floats = ceil_divide(tile.ahead_floats * Vectors, tile_vectors);
  const float* ahead = tile.ahead + first / Vectors * ahead_floats * tile.blocks;
  const float* left = tile.left;
  const float* panel = tile.panel;
  Registers<Rows, Vectors> totals;
  for_registers(totals, [&](Vector& total, auto, auto v)
                            STAGEWISE_INLINED { total = load(tile.bias + (first + v) * lanes); });
  for (std::int64_t count = tile.blocks; count > 0; --count, ahead += ahead_floats) {
    for (std::int64_t at = 0; at < ahead_floats; at += 16) {
      __builtin_prefetch(ahead + at, 0, 2);
    }
    Registers<Rows, Vectors> sums;
    for_registers(sums, [&](Vector& sum, auto r, auto)
                            STAGEWISE_INLINED { sum = splat(left[r * stride + words + 2]); });
    const float* const zeros = panel + scale_floats;
    const float* const levels = zeros + (has_zeros ? panel_width : 0);
    add_levels<Dot, Bits>(sums, left, stride, levels + first * lanes, lines);
    for_registers(sums, [](Vector& sum, auto, auto)
                            STAGEWISE_INLINED { sum = hn::ConvertTo(floats, as_words(sum)); });
    if (has_zeros) {
      for_registers(sums, [&](Vector& sum, auto r, auto v) STAGEWISE_INLINED {
        sum = hn::NegMulAdd(load(zeros + (first + v) * lanes), splat(left[r * stride + words + 1]),
                            sum);
      });
    }
    Registers<1, Vectors> scales;
    for_registers(scales, [&](Vector& scale, auto, auto v) STAGEWISE_INLINED {
      scale = scales_at(panel, first + v, scale_floats < panel_width);
    });
    for_registers(totals, [&](Vector& total, auto r, auto v) STAGEWISE_INLINED {
      accumulate(total, sums[r][v], hn::Mul(scales[0][v], splat(left[r * stride + words])));
    });
    left += words + 3;
    panel = levels + lines * panel_width;
  }
  for_registers(totals, [&](Vector& total, auto r, auto v) STAGEWISE_INLINED {
    store(total, tile.sums + r * panel_width + (first + v) * lanes);
  });
}

template <typename Dot, int Bits, std::size_t Rows>
void multiply_rounded_rows(const BlockTile& tile) {
  constexpr std::int64_t vectors = Rows <= 3 ? tile_vectors : 2;
  for (std::int64_t first = 0; first < tile_vectors; first += vectors) {
    multiply_rounded_part<Dot, Bits, Rows, vectors>(tile, first);
  }
}

template <typename Dot, int Bits>
void multiply_rounded(const BlockTile& tile) {
  static constexpr auto by_rows = []<std::size_t... Less>(std::index_sequence<Less...>) {
    return std::array{multiply_rounded_rows<Dot, Bits, Less + 1>...};
  }
  (std::make_index_sequence<rounded_rows>());
  by_rows[tile.rows - 1](tile);
}

std::array<BlockRoutines::Multiply, 3> rounded_routines() {
#if HWY_ARCH_ARM_A64
  if (has_neon_dot_product()) {
    return {multiply_rounded<NeonDot, 2>, multiply_rounded<NeonDot, 4>,
            multiply_rounded<NeonDot, 8>};
  }
  return {};
#else
  if (has_vnni()) {
    return {multiply_rounded<VnniDot, 2>, multiply_rounded<VnniDot, 4>,
            multiply_rounded<VnniDot, 8>};
  }
  // Without VNNI, products of 8-bit levels could saturate.
  return {multiply_rounded<SmallDot, 2>, multiply_rounded<SmallDot, 4>, nullptr};
#endif
}

#else

std::array<BlockRoutines::Multiply, 3> rounded_routines() {
  return {};
}

#endif

HWY_FLATTEN void round_blocks(const BlockFormat& format, const float* input, std::int64_t blocks,
                              bool gives_floats, float* output) {
  static_assert(sizeof(RoundedBlock) == 3 * sizeof(float));
  const hn::RebindToSigned<Floats> integers;
  const std::int64_t length = format.block;
  const float zero = format.usual_zero - static_cast<float>(level_offset(bits_of(format.coding)));
  for (; blocks > 0; --blocks, input += length, output += gives_floats ? length : length / 4 + 3) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    Words most = splat_word(0);
    for (std::int64_t at = 0; at < length; at += lanes) {
      most = hn::Max(most, as_words(hn::Abs(load(input + at))));
    }
    const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(integers, most)));
    const Vector factor = splat(rounding_factor(largest));
    Words total = splat_word(0);
    for (std::int64_t at = 0; at < length; at += lanes) {
      const Vector steps = hn::Round(hn::Mul(load(input + at), factor));
      if (gives_floats) {
        store(hn::Mul(steps, splat(largest / 127)), output + at);
        continue;
      }
      total = hn::Add(total, small_integers(steps));
      store_bytes(small_integers(steps), reinterpret_cast<std::uint8_t*>(output) + at, lanes);
    }
    if (!gives_floats) {
      const auto sum = static_cast<float>(
          static_cast<std::int16_t>(hn::GetLane(hn::SumOfLanes(integers, total))));
      const RoundedBlock rounded{largest / 127, sum, static_cast<std::int32_t>(-zero * sum)};
      std::memcpy(output + length / 4, &rounded, sizeof rounded);
    }
  }
}

HWY_FLATTEN void finish(const BlockSums& shared) {
  const BlockSums all = shared;
  for (std::int64_t row = 0; row < all.rows; ++row) {
    const std::int64_t start = row * all.output_stride;
    for_vectors(all.columns, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
      Vector sum = load(all.sums + row * panel_width + at);
      sum =
          all.residual != nullptr ? hn::Add(sum, load_some(all.residual + start + at, rest)) : sum;
      store_some(clamp(sum, splat(all.bounds.low), splat(all.bounds.high)), all.output + start + at,
                 rest);
    });
  }
}

BlockRoutines routines() {
  return {multiply_few, few_rows, widen, rounded_routines(), rounded_rows, round_blocks, finish};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(block_routines)
