#pragma once

#include <stagewise/library.hpp>

#include "libpipeline/compose/blueprint.hpp"

namespace stagewise {

/// How a module was made, which is what a pipeline file says of it. It holds no model file's
/// weights, so a pipeline can keep it for good.
struct detail::Recipe {
  /// A function in the user's own code, which no file can name.
  struct Code {};
  struct Model {
    /// Absolute; or empty, for a graph written in code.
    std::filesystem::path file;
    std::shared_ptr<const Graph> graph;
    /// Without its replacements, which are in `replaced`, by node.
    ModelOptions options;
    std::map<std::string, std::shared_ptr<const Recipe>> replaced;
  };
  struct Named {
    /// Absolute; or empty, for a built-in module or a Python function.
    std::filesystem::path library;
    std::string name;
    Settings settings;
    /// Those of the settings that are paths, made absolute.
    std::map<std::string, std::filesystem::path> paths;
    /// In place of the module's own.
    std::optional<FunctionOptions> options;
    std::optional<PythonFunction> python;
  };
  struct Gather {
    std::vector<TensorInfo> ports;
  };

  std::variant<Code, Model, Named, Gather, Blueprint> kind;
};

}  // namespace stagewise
