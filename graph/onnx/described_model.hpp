#pragma once

#include "graph/onnx/reader.hpp"

/// Reading a model as ONNX Runtime's sessions do: with overrides, and with what the file says of
/// itself.
namespace stagewise {

/// Changes to a model that are made before its graph is read.
struct ModelOverrides {
  /// Values for the inputs' free sizes. Denotations are in capitals, and match in either case.
  std::map<std::string, std::int64_t> sizes_by_name;
  std::map<std::string, std::int64_t> sizes_by_denotation;
  /// Each has the type and the shape of the file's weight with that name.
  std::map<std::string, Tensor> weights;
};

/// A size as the file states it. With neither a value nor a name, it is unknown.
struct StatedSize {
  std::int64_t value = free_size;
  std::string name;
};

/// What a file says beside its graph. Its texts need not be UTF-8.
struct ModelDescription {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  std::optional<std::int64_t> version;
  std::map<std::string, std::string> metadata;
  /// Of the inputs and the outputs that are tensors and have a shape.
  std::map<std::string, std::vector<StatedSize>> shapes;
};

struct DescribedModel {
  Model model;
  ModelDescription description;
};

/// As `read_model`. It also throws for an override that contradicts the file.
DescribedModel read_described_model(const std::filesystem::path& path,
                                    const ModelOverrides& overrides);

}  // namespace stagewise
