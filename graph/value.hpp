#pragma once

#include <string>
#include <variant>

#include <stagewise/error.hpp>
#include <stagewise/tensor.hpp>

namespace stagewise {

/// Travels in place of the values that a failed stage would have made, so that everything
/// downstream still hears of the request and it ends exactly once.
struct Failure {
  std::string message;
  ErrorKind kind = ErrorKind::Failed;
};

/// Likewise for a branch that a function has ended on purpose.
struct Skipped {};

/// One port's tensor for each item of a fan-out; no tensor where the item skips it. Only the
/// programs at the two ends of a fan-out see this. Between them, items travel one by one.
struct Items {
  std::vector<Tensor> tensors;
};

/// What an edge between stages carries.
using Value = std::variant<Tensor, Failure, Skipped, Items>;

inline Value value_or_skipped(const Tensor& tensor) {
  return tensor ? Value(tensor) : Value(Skipped());
}

/// The first of `values` that is a `Kind`, or null.
template <typename Kind>
const Kind* find_first(const std::vector<Value>& values) {
  for (const Value& value : values) {
    if (const auto* const found = std::get_if<Kind>(&value)) {
      return found;
    }
  }
  return nullptr;
}

}  // namespace stagewise
