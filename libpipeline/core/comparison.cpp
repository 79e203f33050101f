#include "libpipeline/core/comparison.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/ir/attributes.hpp"
#include "graph/ops/reals.hpp"

namespace stagewise {
namespace {

Tensors numbered(const std::vector<Tensor>& items) {
  Tensors all;
  for (const Tensor& item : items) {
    all.emplace(fmt::format("item {}", all.size()), item);
  }
  return all;
}

template <typename Number>
std::string describe_element(std::size_t at, const Tensor& expected, Number got, Number wanted) {
  return fmt::format("element {} of {} is {}, expected {}", at, to_string(expected.shape()), got,
                     wanted);
}

}  // namespace

std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.items() != nullptr && expected.items() != nullptr) {
    return difference(numbered(*actual.items()), numbered(*expected.items()), tolerance);
  }
  if (actual.items() != expected.items() || actual.type() != expected.type() ||
      actual.shape() != expected.shape()) {
    return fmt::format("got {}, expected {}", describe(actual.type(), actual.shape()),
                       describe(expected.type(), expected.shape()));
  }
  if (!expected) {
    return "";
  }
  if (expected.type() == ElementType::String) {
    const auto got = actual.values<std::string_view>();
    const auto wanted = expected.values<std::string_view>();
    const auto at = std::ranges::mismatch(got, wanted).in1 - got.begin();
    return at == std::ssize(got)
               ? ""
               : describe_element(at, expected, quote(got[at]), quote(wanted[at]));
  }
  if (kind_of(expected.type()) != NumberKind::Floating) {
    const Integers got = to_vector<std::int64_t>(actual);
    const Integers wanted = to_vector<std::int64_t>(expected);
    const auto at = std::ranges::mismatch(got, wanted).in1 - got.begin();
    return at == std::ssize(got) ? "" : describe_element(at, expected, got[at], wanted[at]);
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
      return describe_element(at, expected, got[at], wanted[at]);
    }
  }
  return "";
}

std::string difference(const Tensors& actual, const Tensors& expected, Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return fmt::format("got {} tensors, expected {}", actual.size(), expected.size());
  }
  for (const auto& [name, tensor] : expected) {
    const std::string fault =
        actual.contains(name) ? difference(actual.at(name), tensor, tolerance) : "missing";
    if (!fault.empty()) {
      return fmt::format("{}: {}", quote(name), fault);
    }
  }
  return "";
}

}  // namespace stagewise
