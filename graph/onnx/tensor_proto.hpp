#pragma once

#include <stagewise/tensor.hpp>

#include "graph/onnx/external_weights.hpp"

namespace onnx {
class TensorProto;
}

namespace stagewise {

/// Moves the bytes out of `proto` where it can. Without `weights`, external data is refused.
Tensor read_tensor(onnx::TensorProto& proto, ExternalWeights* weights);

}  // namespace stagewise
