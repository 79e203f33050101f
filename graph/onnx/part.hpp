#pragma once

#include "graph/onnx/reader.hpp"

/// Taking a part of a model, for `--inputs` and `--outputs`.
namespace stagewise {

/// Makes the model its part between the named tensors. With no `outputs` it keeps its own, and
/// those of its own inputs that are still needed stay inputs.
void take_part(Model& model, const std::vector<std::string>& inputs,
               const std::vector<std::string>& outputs);

}  // namespace stagewise
