#pragma once

#include <ranges>
#include <tuple>
#include <type_traits>
#include <variant>

/// The members of a plain struct, found without a list that could fall behind it.
namespace stagewise::cluster {

template <typename T>
concept Record = std::is_class_v<T> && std::is_aggregate_v<T> && !std::ranges::range<T> &&
                 !std::is_same_v<T, std::monostate>;

struct AnyField {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor): it stands for any initialiser.
};

template <typename T, typename... Fields>
constexpr std::size_t count_fields() {
  if constexpr (requires { T{Fields()..., AnyField()}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

#define STAGEWISE_FIELDS(number, ...)     \
  else if constexpr (count == (number)) { \
    auto& [__VA_ARGS__] = record;         \
    return std::tie(__VA_ARGS__);         \
  }

/// A tuple of references. A wrong count fails to compile.
template <typename T>
auto fields_of(T& record) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  static_assert(count <= 12);
  if constexpr (std::is_empty_v<T>) {
    return std::tie();
  }
  STAGEWISE_FIELDS(1, a)
  STAGEWISE_FIELDS(2, a, b)
  STAGEWISE_FIELDS(3, a, b, c)
  STAGEWISE_FIELDS(4, a, b, c, d)
  STAGEWISE_FIELDS(5, a, b, c, d, e)
  STAGEWISE_FIELDS(6, a, b, c, d, e, f)
  STAGEWISE_FIELDS(7, a, b, c, d, e, f, g)
  STAGEWISE_FIELDS(8, a, b, c, d, e, f, g, h)
  STAGEWISE_FIELDS(9, a, b, c, d, e, f, g, h, i)
  STAGEWISE_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  STAGEWISE_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  STAGEWISE_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
}

}  // namespace stagewise::cluster
