#pragma once

#include "graph/ir/graph.hpp"

namespace onnx {
class TensorProto;
class TypeProto;
}  // namespace onnx

/// What an ONNX file says of its values' types and shapes, for the reader of models.
namespace stagewise {

/// Throws for a type that we lack.
Fact declared_fact(const onnx::TypeProto& type);

/// For types that the file need not state, and that nothing may ever ask for. Where we lack the
/// type, the fact says nothing.
Fact hinted_fact(const onnx::TypeProto& type);
Fact hinted_fact(const onnx::TensorProto& tensor);

}  // namespace stagewise
