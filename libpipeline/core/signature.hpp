#pragma once

#include <stagewise/plan_info.hpp>

#include "graph/backend/backend.hpp"

/// The ports of pipelines and modules, and checking tensors against them.
namespace stagewise {

struct Model;

/// What a pipeline or a module takes and gives.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;
  /// What a model's file says of its outputs' shapes. Nothing relies on that, since it may be
  /// wrong.
  std::map<std::string, Shape> stated_shapes = {};

  /// A required or an optional input; null if there is none of that name.
  const TensorInfo* find_input(std::string_view name) const;

  /// Throws one error for all that is wrong with a request's names, types and shapes.
  void check(const Tensors& request) const;
};

/// `float32 [1, ?]`, or `a sequence of float32`.
std::string describe(const TensorInfo& port);

/// Simplifies the model's graph, which is what tells the types and shapes of its outputs.
Signature simplify_for_signature(Model& model, const Backends& backends);

/// Throws unless `tensor` has the type and a shape that `info` allows. `role` is "input" or the
/// like.
void require_fit(const Tensor& tensor, const TensorInfo& info, std::string_view role);

/// `"a", "b"`, or `none`.
std::string quote_names(const std::vector<TensorInfo>& entries);

/// Null if no entry has that name.
const TensorInfo* find_named(const std::vector<TensorInfo>& entries, std::string_view name);

}  // namespace stagewise
