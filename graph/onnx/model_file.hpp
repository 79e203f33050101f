#pragma once

#include <filesystem>

namespace onnx {
class ModelProto;
}

/// Parsing an ONNX file into its protobuf messages, for the reader.
namespace stagewise {

/// Fills `model` from the file. For one that is no model, the error says what it seems to be.
void parse_model_file(const std::filesystem::path& path, onnx::ModelProto& model);

}  // namespace stagewise
