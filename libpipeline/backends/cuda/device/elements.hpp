#pragma once

#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <stagewise/tensor.hpp>

#include "libpipeline/backends/fusion/functions.hpp"

#ifdef __CUDACC__
#define STAGEWISE_DEVICE __device__
#else
#define STAGEWISE_DEVICE
#endif

/// What the jobs in this folder share. A job is a plain struct that says what to do for each of its
/// `items`, so that a host compiler can build it too, and tests can run it without a device.
namespace stagewise::cuda {

/// A wide job gives each thread this many neighbouring elements, which it moves 16 bytes at a time.
inline constexpr int pack_width = 8;

template <typename T, int Width>
struct alignas(std::min<std::size_t>(Width * sizeof(T), 16)) Pack : std::array<T, Width> {};

/// Device memory of float32, float16, int32, int64 or bool.
struct Elements {
  template <typename T>
  STAGEWISE_DEVICE T load(std::int64_t at) const {
    switch (type) {
      case ElementType::Float32:
        return static_cast<T>(static_cast<const float*>(data)[at]);
      case ElementType::Float16:
        return static_cast<T>(__half2float(static_cast<const __half*>(data)[at]));
      case ElementType::Int32:
        return static_cast<T>(static_cast<const std::int32_t*>(data)[at]);
      case ElementType::Int64:
        return static_cast<T>(static_cast<const std::int64_t*>(data)[at]);
      default:
        return static_cast<T>(static_cast<const bool*>(data)[at]);
    }
  }

  template <typename T>
  STAGEWISE_DEVICE void store(std::int64_t at, T value) const {
    switch (type) {
      case ElementType::Float32:
        static_cast<float*>(data)[at] = static_cast<float>(value);
        break;
      case ElementType::Float16:
        static_cast<__half*>(data)[at] = __float2half(static_cast<float>(value));
        break;
      case ElementType::Int32:
        static_cast<std::int32_t*>(data)[at] = whole<std::int32_t>(value);
        break;
      case ElementType::Int64:
        static_cast<std::int64_t*>(data)[at] = whole<std::int64_t>(value);
        break;
      default:
        static_cast<bool*>(data)[at] = value != 0;
    }
  }

  /// Those at `at`, `at + step` and so on.
  template <typename T, int Width>
  STAGEWISE_DEVICE Pack<T, Width> load(std::int64_t at, std::int64_t step) const {
    if (const auto* const floats = pack_at<float, Width>(ElementType::Float32, at, step)) {
      return converted<T>(*floats);
    }
    if (const auto* const halves = pack_at<__half, Width>(ElementType::Float16, at, step)) {
      return converted<T>(converted<float>(*halves));
    }
    Pack<T, Width> pack;
    for (int place = 0; place < Width; ++place) {
      pack[place] = load<T>(at + place * step);
    }
    return pack;
  }

  template <typename T, int Width>
  STAGEWISE_DEVICE void store(std::int64_t at, std::int64_t step, Pack<T, Width> pack) const {
    if (auto* const floats = pack_at<float, Width>(ElementType::Float32, at, step)) {
      *floats = converted<float>(pack);
    } else if (auto* const halves = pack_at<__half, Width>(ElementType::Float16, at, step)) {
      *halves = converted<__half>(converted<float>(pack));
    } else {
      for (int place = 0; place < Width; ++place) {
        store(at + place * step, pack[place]);
      }
    }
  }

  /// Null unless several elements of that type lie there side by side, and aligned.
  template <typename T, int Width>
  STAGEWISE_DEVICE Pack<T, Width>* pack_at(ElementType wanted, std::int64_t at,
                                           std::int64_t step) const {
    const auto address = reinterpret_cast<std::uintptr_t>(data) + at * sizeof(T);
    const bool is_whole =
        Width > 1 && type == wanted && step == 1 && address % alignof(Pack<T, Width>) == 0;
    return is_whole ? reinterpret_cast<Pack<T, Width>*>(static_cast<T*>(data) + at) : nullptr;
  }

  template <typename To, typename From, int Width>
  static STAGEWISE_DEVICE Pack<To, Width> converted(Pack<From, Width> pack) {
    Pack<To, Width> result;
    for (int place = 0; place < Width; ++place) {
      result[place] = static_cast<To>(pack[place]);
    }
    return result;
  }

  /// As `Cast` has it: a float saturates, and NaN is 0.
  template <typename To, typename From>
  static STAGEWISE_DEVICE To whole(From value) {
    if constexpr (std::is_floating_point_v<From>) {
      using Limits = std::numeric_limits<To>;
      if (!(std::fabs(value) < static_cast<From>(Limits::max()))) {
        return value > 0 ? Limits::max() : value < 0 ? Limits::min() : 0;
      }
    }
    return static_cast<To>(value);
  }

  void* data = nullptr;
  ElementType type = ElementType::Float32;
};

inline constexpr int most_axes = 8;

/// From the number of a position to its offsets in several strided arrays.
template <std::size_t Arrays>
struct Indexer {
  STAGEWISE_DEVICE std::array<std::int64_t, Arrays> operator()(std::uint32_t position) const {
    std::array<std::int64_t, Arrays> offsets{};
    for (int axis = 0; axis < rank; ++axis) {
      const std::uint32_t rest = axis + 1 < rank ? position / sizes[axis] : 0;
      const std::int64_t index = position - rest * sizes[axis];
      for (std::size_t array = 0; array < Arrays; ++array) {
        offsets[array] += index * strides[axis][array];
      }
      position = rest;
    }
    return offsets;
  }

  int rank = 0;
  /// The fastest axis first.
  std::array<std::uint32_t, most_axes> sizes{};
  std::array<std::array<std::int64_t, Arrays>, most_axes> strides{};
};

/// One thread that has an item to itself. A warp that shares one has the same members.
struct Alone {
  static constexpr int size = 1;
  static STAGEWISE_DEVICE int lane() { return 0; }
  static STAGEWISE_DEVICE float sum(float value) { return value; }
  static STAGEWISE_DEVICE float largest(float value) { return value; }
};

/// NaN if either is.
template <typename T>
STAGEWISE_DEVICE T larger(T one, T other) {
  return one > other || one != one ? one : other;  // NOLINT(misc-redundant-expression)
}

/// Keeps NaN.
inline STAGEWISE_DEVICE float held_to(float value, float low, float high) {
  const float raised = value < low ? low : value;
  return raised > high ? high : raised;
}

inline STAGEWISE_DEVICE float softplus(float x) {
  return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

inline STAGEWISE_DEVICE float activate(const Activation& activation, float x) {
  using Kind = Activation::Kind;
  const float alpha = activation.alpha;
  switch (activation.kind) {
    case Kind::Clamp:
      return held_to(x, activation.bounds.low, activation.bounds.high);
    case Kind::Abs:
      return fabsf(x);
    case Kind::Cos:
      return cosf(x);
    case Kind::Elu:
      return x < 0 ? alpha * expm1f(x) : x;
    case Kind::Erf:
      return erff(x);
    case Kind::Exp:
      return expf(x);
    case Kind::Gelu:
      return 0.5F * x * (1 + erff(0.70710678F * x));
    case Kind::GeluTanh:
      return 0.5F * x * (1 + tanhf(x * (0.79788456F + 0.035677408F * x * x)));
    case Kind::HardSigmoid:
      return held_to(alpha * x + activation.beta, 0, 1);
    case Kind::HardSwish:
      return x * held_to(alpha * x + activation.beta, 0, 1);
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::Log:
      return logf(x);
    case Kind::Mish:
      return x * tanhf(softplus(x));
    case Kind::Neg:
      return -x;
    case Kind::Reciprocal:
      return 1 / x;
    case Kind::Sigmoid:
      return 1 / (1 + expf(-x));
    case Kind::Sin:
      return sinf(x);
    case Kind::Softplus:
      return softplus(x);
    case Kind::Sqrt:
      return sqrtf(x);
    case Kind::Square:
      return x * x;
    case Kind::Swish:
      return x / (1 + expf(-alpha * x));
    case Kind::Tanh:
      return tanhf(x);
  }
  return x;
}

/// The commonest kinds are tested for once, and not for each element.
template <int Width>
STAGEWISE_DEVICE Pack<float, Width> activate(const Activation& activation,
                                             Pack<float, Width> pack) {
  const auto each = [&](const Activation& known) {
    for (int place = 0; place < Width; ++place) {
      pack[place] = activate(known, pack[place]);
    }
    return pack;
  };
  using Kind = Activation::Kind;
  return activation.kind == Kind::Clamp  ? each({.bounds = activation.bounds})
         : activation.kind == Kind::Gelu ? each({.kind = Kind::Gelu})
                                         : each(activation);
}

}  // namespace stagewise::cuda
