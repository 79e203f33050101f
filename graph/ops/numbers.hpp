#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <type_traits>

/// Arithmetic on two numbers of one type, defined for all values.
namespace stagewise {

/// `Function` where integers wrap around in place of overflowing.
template <typename Function>
struct Wrapping {
  template <typename Number>
  Number operator()(Number one, Number other) const {
    using Wide = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
    return static_cast<Number>(Function()(static_cast<Wide>(one), static_cast<Wide>(other)));
  }
};

using Plus = Wrapping<std::plus<>>;
using Minus = Wrapping<std::minus<>>;
using Times = Wrapping<std::multiplies<>>;

/// The number that `Prefers` over the other, or NaN if either is.
template <typename Prefers>
struct Extreme {
  template <typename Number>
  Number operator()(Number one, Number other) const {
    return Prefers()(one, other) || std::isnan(one) ? one : other;
  }
};

using Larger = Extreme<std::greater<>>;
using Smaller = Extreme<std::less<>>;

}  // namespace stagewise
