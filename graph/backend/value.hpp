#pragma once

#include <optional>
#include <string>
#include <variant>

#include <stagewise/tensor.hpp>

#include "graph/base/error.hpp"

/// What travels between stages: a tensor, or a mark in its place.
namespace stagewise {

/// Travels in place of the values that a failed stage would have made, so that everything
/// downstream still hears of the request and it ends exactly once.
struct Failure {
  Error to_error() const { return Error(message, kind, fault); }

  std::string message;
  ErrorKind kind = ErrorKind::Failed;
  Fault fault = Fault::Request;
  /// Where there are workers: the place among the pipeline's hosts of the one where it arose.
  std::optional<std::uint32_t> host = std::nullopt;
};

/// For the exception being handled, with `context` before its message.
inline Failure current_failure(const std::string& context = "") {
  return {context + current_error_message(), ErrorKind::Failed, current_fault()};
}

inline Failure runtime_failure(std::string message) {
  return {std::move(message), ErrorKind::Failed, Fault::Runtime};
}

/// Travels like a `Failure`, for a branch that a function has ended on purpose.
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
