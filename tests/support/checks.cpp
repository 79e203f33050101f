#include "tests/support/checks.hpp"

#include <algorithm>

#include "graph/ops/reals.hpp"

namespace stagewise::test {

std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return fmt::format("got {}, expected {}", describe(actual.type(), actual.shape()),
                       describe(expected.type(), expected.shape()));
  }
  if (kind_of(expected.type()) != NumberKind::Floating) {
    return std::ranges::equal(actual.bytes(), expected.bytes()) ? "" : "the integers differ";
  }
  const Reals got = reals_of(actual);
  const Reals wanted = reals_of(expected);
  double largest = 0;
  for (const double value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    const double allowed =
        tolerance.relative * std::abs(wanted[at]) + tolerance.scaled * largest + tolerance.absolute;
    const bool is_right = std::isnan(wanted[at])   ? std::isnan(got[at])
                          : std::isinf(wanted[at]) ? got[at] == wanted[at]
                                                   : std::abs(got[at] - wanted[at]) <= allowed;
    if (!is_right) {
      return fmt::format("element {} of {} is {}, expected {}", at, to_string(expected.shape()),
                         got[at], wanted[at]);
    }
  }
  return "";
}

std::string difference(const Tensors& actual, const Tensors& expected) {
  if (actual.size() != expected.size()) {
    return fmt::format("got {} tensors, expected {}", actual.size(), expected.size());
  }
  for (const auto& [name, tensor] : expected) {
    const std::string fault =
        actual.contains(name) ? difference(actual.at(name), tensor) : "missing";
    if (!fault.empty()) {
      return fmt::format("{}: {}", quote(name), fault);
    }
  }
  return "";
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace stagewise::test
