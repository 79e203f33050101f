#pragma once

#include "libpipeline/backends/cuda/device/elements.hpp"

/// Jobs with an item for each element of their output, or for each pack of them if they are wide.
namespace stagewise::cuda {

enum class MapKind : std::uint8_t {
  Copy,
  Add,
  Sub,
  Mul,
  Div,
  Pow,
  Max,
  Min,
  MulAdd,
  Equal,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  And,
  Or,
  Not,
  IsNaN,
  Where,
};

/// A function of up to three strided inputs, computed in `T`: float, or int64 for whole numbers.
template <typename T>
struct Map {
  static constexpr bool by_warps = false;

  static STAGEWISE_DEVICE T arithmetic(MapKind kind, T a, T b) {
    // Whole numbers wrap around.
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    const auto one = static_cast<Wide>(a);
    const auto other = static_cast<Wide>(b);
    return static_cast<T>(kind == MapKind::Add   ? one + other
                          : kind == MapKind::Sub ? one - other
                                                 : one * other);
  }

  STAGEWISE_DEVICE T apply(T a, T b, T c) const {
    switch (kind) {
      case MapKind::Copy:
        return a;
      case MapKind::Add:
      case MapKind::Sub:
      case MapKind::Mul:
        return arithmetic(kind, a, b);
      case MapKind::Div:
        return static_cast<T>(static_cast<float>(a) / static_cast<float>(b));
      case MapKind::Pow:
        return static_cast<T>(powf(static_cast<float>(a), static_cast<float>(b)));
      case MapKind::Max:
        return larger(a, b);
      case MapKind::Min:
        return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
      case MapKind::MulAdd:
        return a * b + c;
      case MapKind::Equal:
        return a == b;
      case MapKind::Less:
        return a < b;
      case MapKind::LessOrEqual:
        return a <= b;
      case MapKind::Greater:
        return a > b;
      case MapKind::GreaterOrEqual:
        return a >= b;
      case MapKind::And:
        return a != 0 && b != 0;
      case MapKind::Or:
        return a != 0 || b != 0;
      case MapKind::Not:
        return a == 0;
      case MapKind::IsNaN:
        return a != a;  // NOLINT(misc-redundant-expression)
      case MapKind::Where:
        return a != 0 ? b : c;
    }
    return a;
  }

  template <typename Team, int Width>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    const auto offsets = indexer(item * Width);
    const auto& steps = indexer.strides[0];
    const auto input = [&](int place) {
      return inputs[place].data != nullptr
                 ? inputs[place].template load<T, Width>(offsets[place], steps[place])
                 : Pack<T, Width>{};
    };
    Pack<T, Width> values = input(0);
    const Pack<T, Width> second = input(1);
    const Pack<T, Width> third = input(2);
    for (int place = 0; kind != MapKind::Copy && place < Width; ++place) {
      values[place] = apply(values[place], second[place], third[place]);
    }
    if constexpr (std::is_floating_point_v<T>) {
      values = activate(activation, values);
    }
    output.store(offsets[3], steps[3], values);
  }

  std::uint32_t items;
  bool is_wide;
  MapKind kind;
  Activation activation;
  Indexer<4> indexer;
  std::array<Elements, 3> inputs;
  Elements output;
};

/// From a row-major [outer, extent, inner] to [outer, count, inner].
struct Gather {
  static constexpr bool by_warps = false;

  template <typename Team, int Width>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    item *= Width;
    auto index = indices.load<std::int64_t>(item / inner % count);
    index += index < 0 ? extent : 0;
    if (index < 0 || index >= extent) {
      *fault = std::byte{1};
      return;
    }
    const std::int64_t at = (item / inner / count * extent + index) * inner + item % inner;
    if (table.type == ElementType::Float32 || table.type == ElementType::Float16) {
      output.store(item, 1, table.load<float, Width>(at, 1));
    } else {
      output.store(item, 1, table.load<std::int64_t, Width>(at, 1));
    }
  }

  std::uint32_t items;
  bool is_wide;
  std::uint32_t count;
  std::uint32_t inner;
  std::int64_t extent;
  Elements table;
  Elements indices;
  Elements output;
  std::byte* fault;
};

/// A window over two axes of a strided input, for pools and depthwise convolutions. The output is
/// channels-last.
struct Slide {
  static constexpr bool by_warps = false;

  enum class Kind : std::uint8_t { Max, Mean, MeanWithPadding, Weighted };

  struct Axis {
    std::int64_t input;
    std::int64_t kernel;
    std::int64_t stride;
    std::int64_t dilation;
    std::int64_t pad_before;
    std::int64_t pad_after;
    std::uint32_t output;
  };

  template <typename Team, int Width>
  STAGEWISE_DEVICE void run(std::uint32_t item) const {
    item *= Width;
    const std::uint32_t channel = item % channels;
    const std::uint32_t pixel = item / channels;
    const std::int64_t top = pixel / x.output % y.output * y.stride - y.pad_before;
    const std::int64_t left = pixel % x.output * x.stride - x.pad_before;
    const std::int64_t start = pixel / x.output / y.output * strides[0] + channel * strides[1];
    Pack<float, Width> totals;
    for (int place = 0; place < Width; ++place) {
      totals[place] = kind == Kind::Max        ? -INFINITY
                      : kind == Kind::Weighted ? weights[channel + place]
                                               : 0;
    }
    float count = 0;
    for (std::int64_t down = 0; down < y.kernel; ++down) {
      for (std::int64_t along = 0; along < x.kernel; ++along) {
        const std::int64_t row = top + down * y.dilation;
        const std::int64_t column = left + along * x.dilation;
        const bool is_inside = row >= 0 && row < y.input && column >= 0 && column < x.input;
        const bool is_padding = row < y.input + y.pad_after && column < x.input + x.pad_after;
        count += is_inside || (is_padding && kind == Kind::MeanWithPadding) ? 1.0F : 0.0F;
        if (is_inside) {
          add(totals,
              input.load<float, Width>(start + row * strides[2] + column * strides[3], strides[1]),
              (1 + down * x.kernel + along) * channels + channel);
        }
      }
    }
    const bool is_mean = kind == Kind::Mean || kind == Kind::MeanWithPadding;
    for (int place = 0; is_mean && place < Width; ++place) {
      totals[place] /= fmaxf(count, 1);
    }
    output.store(item, 1, activate(activation, totals));
  }

  template <int Width>
  STAGEWISE_DEVICE void add(Pack<float, Width>& totals, Pack<float, Width> values,
                            std::int64_t first_weight) const {
    for (int place = 0; place < Width; ++place) {
      const float weight = kind == Kind::Weighted ? weights[first_weight + place] : 1;
      totals[place] = kind == Kind::Max ? larger(totals[place], values[place])
                                        : totals[place] + values[place] * weight;
    }
  }

  std::uint32_t items;
  bool is_wide;
  std::uint32_t channels;
  Kind kind;
  Axis y;
  Axis x;
  std::array<std::int64_t, 4> strides;
  Activation activation;
  Elements input;
  Elements output;
  /// Rows of one for each channel: the bias, and then each tap.
  const float* weights;
};

}  // namespace stagewise::cuda
