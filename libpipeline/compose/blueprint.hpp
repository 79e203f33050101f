#pragma once

#include <stagewise/builder.hpp>

#include "libpipeline/compose/netlist.hpp"
#include "libpipeline/compose/python_function.hpp"

/// A composition as users describe it, before its names are resolved.
namespace stagewise {

using detail::Recipe;

/// What a `Builder` has been told or a pipeline file says, unchecked. An `origin` goes before each
/// mistake in its entry, as in `a.yaml: line 7: `.
struct detail::Blueprint {
  struct Part {
    std::string name;
    std::shared_ptr<const Definition> definition;
    std::shared_ptr<const Recipe> recipe;
    std::string origin;
  };
  struct Input : TensorInfo {
    std::string origin;
  };
  struct Link {
    std::string source;
    /// An input port, or a global output's name.
    std::string target;
    std::string origin;
  };
  struct Loop : Link {
    Tensor initial;
  };
  struct Group {
    std::string name;
    std::string module;
    std::vector<std::string> weights;
    std::string origin;
  };
  /// Weights that replace those of a group's model from the start.
  struct Values {
    std::string group;
    Tensors weights;
    std::string origin;
  };

  /// The same without its modules' definitions.
  Blueprint outline() const;

  std::vector<Part> modules;
  std::vector<Input> inputs;
  std::vector<Link> connections;
  std::vector<Link> outputs;
  std::vector<Loop> loops;
  std::vector<Group> groups;
  std::vector<Values> values;
  /// For mistakes in no entry.
  std::string origin;
};
using detail::Blueprint;

/// Looks up every name. Throws one error that lists all mistakes.
Netlist resolve(const Blueprint& blueprint);

/// One module, with its ports as the global names.
Blueprint blueprint_around(const Blueprint::Part& part, const Signature& ports);

/// Loads the library, which runs its code.
std::vector<std::string> modules_of_library(const std::filesystem::path& library);

/// The inside of `Module`.
struct detail::ModuleAccess {
  /// Where a built-in or a library's module, or a Python function, is asked for.
  struct Lookup {
    /// Empty for the others.
    std::filesystem::path library;
    std::string name;
    Settings settings;
    /// What paths among the settings are relative to.
    std::filesystem::path folder;
    /// Settings that it may read, but need not.
    Settings inherited;
    /// Then it may read no path.
    bool is_from_peer = false;
    /// Then `name` is its import path.
    std::optional<PythonFunction> python;
  };

  static Module make(std::shared_ptr<const Definition> definition, Recipe recipe);
  static Module make(const Blueprint& blueprint);
  static Module make(const Lookup& lookup);

  static Blueprint::Part part(std::string name, const Module& module) {
    return {std::move(name), module.definition_, module.recipe_};
  }
  static const Definition& definition(const Module& module) { return *module.definition_; }
};
using detail::ModuleAccess;

}  // namespace stagewise
