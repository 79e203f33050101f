#pragma once

#include <functional>
#include <vector>

/// Making a list or a sum from a list, which C++20's ranges cannot do in one expression.
namespace stagewise {

/// `function` of each item, in order. The list holds what `function` returns, or else `T`.
template <typename T = void, typename Items, typename Function>
auto mapped(Items&& items, const Function& function) {
  using Made = std::remove_cvref_t<decltype(std::invoke(function, *std::begin(items)))>;
  std::vector<std::conditional_t<std::is_void_v<T>, Made, T>> results;
  results.reserve(std::size(items));
  for (auto&& item : items) {
    results.emplace_back(std::invoke(function, item));
  }
  return results;
}

/// The sum of `function` of each item, added in order.
template <typename T, typename Items, typename Function>
T sum_of(const Items& items, const Function& function) {
  T sum = 0;
  for (const auto& item : items) {
    sum += std::invoke(function, item);
  }
  return sum;
}

}  // namespace stagewise
