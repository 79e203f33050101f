#pragma once

#include <map>
#include <memory>
#include <string>

#include "graph/base/mapped_file.hpp"

namespace stagewise {

/// The files beside a model that hold its weights. Each is mapped once.
class ExternalWeights {
 public:
  explicit ExternalWeights(std::filesystem::path model) : model_(std::move(model)) {}

  /// Refuses a location outside the model's folder, since a model may come from anyone.
  std::shared_ptr<const MappedFile> open(const std::string& location);

 private:
  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace stagewise
