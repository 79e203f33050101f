#pragma once

#include "graph/ir/attributes.hpp"
#include "graph/onnx/external_weights.hpp"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

/// The ways in which ONNX stores a tensor's elements, for the reader of models.
namespace stagewise {

/// Moves the bytes out of `proto` where it can. Without `weights`, external data is refused.
Tensor read_tensor(onnx::TensorProto& proto, ExternalWeights* weights);

/// As a dense tensor. It adds that one's size to `dense_bytes`, and throws past the limit.
Tensor read_sparse_tensor(onnx::SparseTensorProto& proto, ExternalWeights& weights,
                          std::int64_t& dense_bytes);

/// For a tensor that `read_tensor` has refused: an attribute that another engine may understand.
OpaqueAttribute keep_tensor(onnx::TensorProto& proto, ExternalWeights& weights);

}  // namespace stagewise
