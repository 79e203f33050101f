#include "libpipeline/backends/cpu/simd/depthwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libpipeline/backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "libpipeline/backends/cpu/simd/bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace stagewise::cpu::HWY_NAMESPACE {
namespace {

/// One vector of channels slides over this many pixels before the next does. The cache lines that
/// they share are then still in the level 1 cache.
constexpr std::int64_t stretch = 64;

/// Under a dilation, the outputs that are so far apart share their inputs, like those of an
/// undilated row. This is one such set of outputs.
struct Comb {
  Comb(const DepthwiseRow& row, std::int64_t first)
      : first_output(first),
        pad_before(
            ceil_divide(std::max<std::int64_t>(row.x.pad_before - first, 0), row.x.dilation)),
        first_input(first - row.x.pad_before + pad_before * row.x.dilation),
        inputs(ceil_divide(std::max<std::int64_t>(row.x.input - first_input, 0), row.x.dilation)),
        outputs(ceil_divide(row.x.output - first, row.x.dilation)) {}

  std::int64_t first_output;
  std::int64_t pad_before;
  std::int64_t first_input;
  std::int64_t inputs;
  std::int64_t outputs;
};

/// How one vector of channels reads pixels and writes sums.
struct FloatPixels {
  using Element = float;

  HWY_INLINE FloatPixels(const DepthwiseRow& row, std::int64_t /*channel*/, std::int64_t /*count*/)
      : low(splat(row.bounds.low)), high(splat(row.bounds.high)) {}

  static HWY_INLINE Vector read(const float* pixel, std::int64_t count) {
    return load_some(pixel, count);
  }
  HWY_INLINE void write(Vector sum, float* pixel, std::int64_t count) const {
    store_some(clamp(sum, low, high), pixel, count);
  }

  Vector low;
  Vector high;
};

/// So few products of bytes add up exactly in float32.
struct BytePixels {
  using Element = std::uint8_t;

  HWY_INLINE BytePixels(const DepthwiseRow& row, std::int64_t channel, std::int64_t count)
      : read(row.bytes->input),
        writer(row.bytes->range),
        scale(load_some(row.bytes->scales + channel, count)),
        shift(load_some(row.bytes->shifts + channel, count)) {}

  HWY_INLINE void write(Vector sum, std::uint8_t* pixel, std::int64_t count) const {
    writer(hn::MulAdd(sum, scale, shift), pixel, count);
  }

  StepReader read;
  StepWriter writer;
  Vector scale;
  Vector shift;
};

/// One vector of channels on its way along a row. Each input pixel is loaded once, and added to the
/// sums of all outputs whose windows hold it. The weights of `Lines` lines stay in registers; with
/// 0 they are loaded as they are needed, for any number of lines.
template <typename Pixels, std::int64_t Taps, std::int64_t Stride, std::int64_t Lines>
class Slider {
  using Element = Pixels::Element;

 public:
  HWY_INLINE Slider(const DepthwiseRow& row, std::int64_t channel)
      : row_(row), channel_(channel), form_(row, channel, lanes) {
    STAGEWISE_UNROLLED
    for (std::int64_t line = 0; line < Lines; ++line) {
      pixels_[line] = static_cast<const Element*>(row.lines[line].pixels) + channel;
      STAGEWISE_UNROLLED
      for (std::int64_t tap = 0; tap < Taps; ++tap) {
        weights_[line][tap] = load(row.lines[line].weights + tap * row.channels + channel);
      }
    }
  }

  HWY_INLINE void run(const Comb& comb, std::int64_t first, std::int64_t last) {
    const std::int64_t step = row_.x.dilation * row_.channels;
    const std::int64_t start = comb.first_input * row_.channels;
    Element* const output =
        static_cast<Element*>(row_.output) + comb.first_output * row_.channels + channel_;
    const Vector bias = load(row_.bias + channel_);
    std::int64_t source = first * Stride - comb.pad_before;
    Sums sums;
    const auto advance = [&]() HWY_ATTR {
      STAGEWISE_UNROLLED
      for (std::int64_t age = open - 1; age > 0; --age) {
        sums[age] = sums[age - 1];
      }
      sums[0] = bias;
      STAGEWISE_UNROLLED
      for (std::int64_t phase = 0; phase < Stride; ++phase, ++source) {
        if (static_cast<std::uint64_t>(source) < static_cast<std::uint64_t>(comb.inputs)) {
          add_column(sums, start + source * step, phase);
        }
      }
    };
    STAGEWISE_UNROLLED
    for (std::int64_t age = 0; age < open; ++age) {
      sums[age] = bias;
    }
    STAGEWISE_UNROLLED
    for (std::int64_t age = 1; age < open; ++age) {
      advance();
    }
    for (std::int64_t x = first; x < last; ++x) {
      advance();
      form_.write(sums[open - 1], output + x * step, lanes);
    }
  }

 private:
  /// How many windows hold a pixel.
  static constexpr std::int64_t open = (Taps + Stride - 1) / Stride;
  /// Theirs, the newest first.
  using Sums = std::array<Vector, open>;

  template <typename Weight>
  HWY_INLINE void add_pixel(Sums& sums, Vector pixel, std::int64_t phase, const Weight& weight) {
    STAGEWISE_UNROLLED
    for (std::int64_t age = 0; age < open; ++age) {
      if (const std::int64_t tap = age * Stride + phase; tap < Taps) {
        sums[age] = hn::MulAdd(pixel, weight(tap), sums[age]);
      }
    }
  }

  HWY_INLINE void add_column(Sums& sums, std::int64_t offset, std::int64_t phase) {
    if constexpr (Lines > 0) {
      STAGEWISE_UNROLLED
      for (std::int64_t line = 0; line < Lines; ++line) {
        add_pixel(sums, form_.read(pixels_[line] + offset, lanes), phase,
                  [&](std::int64_t tap) HWY_ATTR { return weights_[line][tap]; });
      }
    } else {
      for (const TapLine& line : row_.lines) {
        add_pixel(sums,
                  form_.read(static_cast<const Element*>(line.pixels) + offset + channel_, lanes),
                  phase, [&](std::int64_t tap) HWY_ATTR {
                    return load(line.weights + tap * row_.channels + channel_);
                  });
      }
    }
  }

  const DepthwiseRow& row_;
  std::int64_t channel_;
  Pixels form_;
  std::array<const Element*, Lines> pixels_;
  std::array<std::array<Vector, Taps>, Lines> weights_;
};

template <typename Pixels, std::int64_t Taps, std::int64_t Stride, std::int64_t Lines>
HWY_NOINLINE HWY_FLATTEN void slide(const DepthwiseRow& shared) {
  const DepthwiseRow row = shared;  // A copy, which no store can be taken to change.
  for (std::int64_t tooth = 0; tooth < std::min(row.x.dilation, row.x.output); ++tooth) {
    const Comb comb(row, tooth);
    for (std::int64_t first = 0; first < comb.outputs; first += stretch) {
      // The last vector overlaps the one before it, in place of a partial one.
      for (std::int64_t channel = 0; channel < row.channels; channel += lanes) {
        Slider<Pixels, Taps, Stride, Lines>(row, std::min(channel, row.channels - lanes))
            .run(comb, first, std::min(first + stretch, comb.outputs));
      }
    }
  }
}

template <typename Pixels, std::int64_t Taps, std::int64_t Stride>
void slide_lines(const DepthwiseRow& row) {
  const auto lines = std::ssize(row.lines);
  if constexpr (Taps <= 5) {
    if (lines == Taps || lines == Taps - 1) {
      return lines == Taps ? slide<Pixels, Taps, Stride, Taps>(row)
                           : slide<Pixels, Taps, Stride, Taps - 1>(row);
    }
  }
  slide<Pixels, Taps, Stride, 0>(row);
}

/// Any window, and any number of channels.
template <typename Pixels>
HWY_FLATTEN void gather(const DepthwiseRow& row) {
  using Element = Pixels::Element;
  for (std::int64_t x = 0; x < row.x.output; ++x) {
    for_vectors(row.channels, [&](std::int64_t at, std::int64_t rest) HWY_ATTR {
      const Pixels form(row, at, rest);
      Vector sum = load_some(row.bias + at, rest);
      for (std::int64_t tap = 0; tap < row.x.kernel; ++tap) {
        if (const std::int64_t source = row.x.source(x, tap); row.x.is_inside(source)) {
          for (const TapLine& line : row.lines) {
            sum = hn::MulAdd(
                form.read(static_cast<const Element*>(line.pixels) + source * row.channels + at,
                          rest),
                load_some(line.weights + tap * row.channels + at, rest), sum);
          }
        }
      }
      form.write(sum, static_cast<Element*>(row.output) + x * row.channels + at, rest);
    });
  }
}

template <typename Pixels>
void convolve_as(const DepthwiseRow& row) {
  struct Form {
    std::int64_t taps;
    std::int64_t stride;
    void (*run)(const DepthwiseRow&);
  };
  static constexpr auto forms = std::to_array<Form>({{3, 1, slide_lines<Pixels, 3, 1>},
                                                     {3, 2, slide_lines<Pixels, 3, 2>},
                                                     {5, 1, slide_lines<Pixels, 5, 1>},
                                                     {5, 2, slide_lines<Pixels, 5, 2>},
                                                     {7, 1, slide_lines<Pixels, 7, 1>}});
  for (const auto& [taps, stride, run] : forms) {
    if (row.x.kernel == taps && row.x.stride == stride && (stride == 1 || row.x.dilation == 1) &&
        row.channels >= lanes) {
      return run(row);
    }
  }
  gather<Pixels>(row);
}

void convolve(const DepthwiseRow& row) {
  row.bytes != nullptr ? convolve_as<BytePixels>(row) : convolve_as<FloatPixels>(row);
}

DepthwiseRoutines routines() {
  return {convolve};
}

}  // namespace
}  // namespace stagewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

STAGEWISE_DISPATCH(depthwise_routines)
