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

/// A tuple of references. A wrong count fails to compile.
template <typename T>
auto fields_of(T& record) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  static_assert(count <= 10);
  if constexpr (std::is_empty_v<T>) {
    return std::tie();
  } else if constexpr (count == 1) {
    auto& [a] = record;
    return std::tie(a);
  } else if constexpr (count == 2) {
    auto& [a, b] = record;
    return std::tie(a, b);
  } else if constexpr (count == 3) {
    auto& [a, b, c] = record;
    return std::tie(a, b, c);
  } else if constexpr (count == 4) {
    auto& [a, b, c, d] = record;
    return std::tie(a, b, c, d);
  } else if constexpr (count == 5) {
    auto& [a, b, c, d, e] = record;
    return std::tie(a, b, c, d, e);
  } else if constexpr (count == 6) {
    auto& [a, b, c, d, e, f] = record;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (count == 7) {
    auto& [a, b, c, d, e, f, g] = record;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (count == 8) {
    auto& [a, b, c, d, e, f, g, h] = record;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (count == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = record;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else {
    auto& [a, b, c, d, e, f, g, h, i, j] = record;
    return std::tie(a, b, c, d, e, f, g, h, i, j);
  }
}

}  // namespace stagewise::cluster
