#pragma once

#include <stagewise/pipeline.hpp>

namespace stagewise {

/// What a model takes and gives.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;

  /// Throws one error for all that is wrong with a request's names, types and shapes.
  void check(const Tensors& request) const;
};

/// Null if no entry has that name.
const TensorInfo* find_named(const std::vector<TensorInfo>& entries, std::string_view name);

}  // namespace stagewise
