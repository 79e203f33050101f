#pragma once

#include "libpipeline/compose/definition.hpp"

/// Compositions as modules and wires, between the blueprint that users write and the plan.
namespace stagewise {

using ModuleIndex = Index<struct ModuleKind>;

/// An output port of a module, or with no module a global input.
struct Source {
  ModuleIndex module;
  std::string port;

  friend auto operator<=>(const Source&, const Source&) = default;
};

/// A composition whose names are all resolved.
struct Netlist {
  struct Instance {
    /// Empty for a lone model, whose nodes and errors need no prefix.
    std::string name;
    std::shared_ptr<const Definition> definition;
    /// By input port.
    std::map<std::string, Source> sources;
    /// As in `Blueprint`.
    std::string origin;
  };
  /// A state. Modules read it as if it were a global input called `port.name`.
  struct Loop {
    TensorInfo port;
    Source source;
    Tensor initial;
  };
  struct Group {
    ModuleIndex module;
    std::vector<TensorInfo> weights;
  };

  Signature signature;
  Table<ModuleIndex, Instance> modules;
  std::map<std::string, Source> outputs;
  std::vector<Loop> loops;
  std::map<std::string, Group> groups;
  /// The weights to start with, by group, which may be a nested pipeline's.
  std::map<std::string, Tensors> values;
};

/// Its own groups and those of nested pipelines, whose `module` is not meaningful here.
std::map<std::string, Netlist::Group> groups_of(const Netlist& netlist);

/// Throws unless each of `weights` is among `known`, and fits.
void check_weights(const Tensors& weights, const std::vector<TensorInfo>& known);

/// Throws one error that lists them, if there are any.
void require_no_mistakes(const std::vector<std::string>& mistakes);

/// Each module after those that feed it. Throws for a cycle, with its path.
std::vector<ModuleIndex> order_modules(const Netlist& netlist);

/// A module that stands for a whole netlist.
std::shared_ptr<const Definition> define_pipeline(Netlist netlist);

/// The same composition, with its modules in order and nested pipelines replaced by their own.
Netlist flatten(const Netlist& netlist);

}  // namespace stagewise
