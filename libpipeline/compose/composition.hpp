#pragma once

#include <stagewise/pipeline.hpp>

#include "libpipeline/compose/blueprint.hpp"
#include "libpipeline/compose/lowering.hpp"

/// What a pipeline runs, compiled: all of it but the executor.
namespace stagewise {

using ParameterGroups = std::map<std::string, ParameterGroup>;

/// Modules that run as one plan. A lone model is a composition of one module without a name.
/// Copies share the programs, and any thread may use the const functions.
class Composition {
 public:
  Composition(const Blueprint& blueprint, const CompileOptions& options);

  /// Of a lone model, from `define_lone_model`. `defaults` has its optional inputs' values, which
  /// are compiled in as constants and so cost nothing.
  Composition(const Blueprint::Part& model, Tensors defaults, const CompileOptions& options);

  const Signature& signature() const { return signature_; }
  const ParameterGroups& parameters() const { return parameters_; }
  const CompiledPlan& compiled() const { return compiled_; }
  bool is_lone_model() const { return overrides_ != nullptr; }

  /// Takes out of `inputs`, which fit the signature, the optional ones that nothing reads. If any
  /// optional one is left, it adds the others' defaults and returns true: the request is then for
  /// the plan of `overridable`.
  bool completes_overrides(Tensors& inputs) const;
  /// The model with all its optional inputs as real ones, which the first call compiles.
  const CompiledPlan& overridable() const;

  /// A copy in which one of `parameters()` has other weights, and its module new programs.
  Composition with_params(const std::string& group, const Tensors& weights) const;

  /// What it takes to build it again. The modules have recipes, and no definitions.
  Blueprint outline() const;

 private:
  struct Overrides;

  void compile(const Netlist& flat);

  CompileOptions options_;
  Blueprint outline_;
  Signature signature_;
  ParameterGroups parameters_;
  CompiledPlan compiled_;
  std::map<std::string, ModuleIndex> owners_;
  /// Only the owners of groups, so that no other model's unpacked weights are kept.
  std::map<ModuleIndex, Member> members_;
  std::shared_ptr<Overrides> overrides_;
};

}  // namespace stagewise
