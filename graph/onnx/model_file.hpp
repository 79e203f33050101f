#pragma once

#include <filesystem>

namespace onnx {
class ModelProto;
}

/// Parsing an ONNX file into its protobuf messages, for the reader.
namespace stagewise {

struct Model;

/// Fills `model` from the file. For one that is no model, the error says what it seems to be.
void parse_model_file(const std::filesystem::path& path, onnx::ModelProto& model);

/// The rest of `read_model`. It moves the weights out of `proto`, and finds external ones beside
/// `path`.
Model read_parsed_model(onnx::ModelProto& proto, const std::filesystem::path& path);

}  // namespace stagewise
