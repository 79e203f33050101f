#pragma once

#include <string>
#include <variant>

#include <stagewise/tensor.hpp>

namespace stagewise {

/// Travels in place of the values that a failed stage would have made, so that everything
/// downstream still hears of the request and it ends exactly once.
struct Failure {
  std::string message;
};

/// What an edge between stages carries.
using Value = std::variant<Tensor, Failure>;

}  // namespace stagewise
