#include "libpipeline/compose/composition.hpp"

#include <algorithm>
#include <mutex>

#include "graph/base/error.hpp"
#include "libpipeline/compose/scopes.hpp"

namespace stagewise {
namespace {

bool same_wiring(const Plan& one, const Plan& other) {
  return one.inputs == other.inputs && one.outputs == other.outputs &&
         std::equal(one.subgraphs.begin(), one.subgraphs.end(), other.subgraphs.begin(),
                    other.subgraphs.end(), [](const Subgraph& a, const Subgraph& b) {
                      return a.inputs == b.inputs && a.outputs == b.outputs;
                    });
}

/// A model without a name, whose ports are the global names.
Netlist netlist_of(const std::shared_ptr<const Definition>& model, const Signature& ports) {
  Netlist netlist{ports};
  const ModuleIndex only = netlist.modules.add({"", model});
  for (const TensorInfo& input : ports.inputs) {
    netlist.modules[only].sources[input.name] = {.port = input.name};
  }
  for (const TensorInfo& output : ports.outputs) {
    netlist.outputs[output.name] = {only, output.name};
  }
  return netlist;
}

}  // namespace

struct Composition::Overrides {
  std::shared_ptr<const Definition> model;
  Tensors defaults;
  std::mutex mutex;
  std::optional<CompiledPlan> compiled;
};

Composition::Composition(const Blueprint& blueprint, const CompileOptions& options)
    : options_(options), outline_(blueprint.outline()) {
  outline_.values.clear();
  compile(connect_scopes(flatten(resolve(blueprint))));
}

Composition::Composition(const Blueprint::Part& model, Tensors defaults,
                         const CompileOptions& options)
    : options_(options),
      outline_(blueprint_around(model, model.definition->signature()).outline()),
      overrides_(new Overrides{model.definition, std::move(defaults)}) {
  compile(netlist_of(model.definition, model.definition->signature()));
}

void Composition::compile(const Netlist& flat) {
  Lowered lowered = lower(flat, options_);
  signature_ = flat.signature;
  for (const auto& [name, group] : flat.groups) {
    const Member& member =
        members_.emplace(group.module, lowered.members[group.module]).first->second;
    owners_[name] = group.module;
    parameters_[name].weights = group.weights;
    for (const SubgraphIndex stage : member.plan.subgraphs.indices()) {
      parameters_[name].stages.push_back(member.first_stage + stage.position());
    }
  }
  compiled_ = std::move(lowered.compiled);
}

bool Composition::completes_overrides(Tensors& inputs) const {
  if (!overrides_ || inputs.size() == signature_.inputs.size()) {
    return false;
  }
  std::erase_if(inputs, [&](const auto& input) {
    return !overrides_->defaults.contains(input.first) &&
           !find_named(signature_.inputs, input.first);
  });
  if (inputs.size() == signature_.inputs.size()) {
    return false;
  }
  inputs.insert(overrides_->defaults.begin(), overrides_->defaults.end());
  return true;
}

const CompiledPlan& Composition::overridable() const {
  const std::lock_guard lock(overrides_->mutex);
  if (!overrides_->compiled) {
    Signature ports = signature_;
    std::ranges::copy_if(
        ports.optional_inputs, std::back_inserter(ports.inputs),
        [&](const TensorInfo& input) { return overrides_->defaults.contains(input.name); });
    return overrides_->compiled.emplace(
        lower(netlist_of(overrides_->model, ports), options_).compiled);
  }
  return *overrides_->compiled;
}

Blueprint Composition::outline() const {
  Blueprint blueprint = outline_;
  for (const auto& [group, module] : owners_) {
    Tensors weights = members_.at(module).demand.weights;
    const std::vector<TensorInfo>& own = parameters_.at(group).weights;
    std::erase_if(weights, [&](const auto& entry) { return !find_named(own, entry.first); });
    if (!weights.empty()) {
      blueprint.values.push_back({group, std::move(weights)});
    }
  }
  return blueprint;
}

Composition Composition::with_params(const std::string& group, const Tensors& weights) const {
  check_weights(weights, parameters_.at(group).weights);
  Composition updated = *this;
  Member& member = updated.members_.at(owners_.at(group));
  for (const auto& [name, tensor] : weights) {
    member.demand.weights[name] = tensor.clone();
  }
  if (member.demand.outputs.empty()) {
    return updated;  // Nothing needs the module, so it has no programs.
  }
  const CompiledPlan compiled = member.compile(options_.build);
  if (!same_wiring(compiled.plan, member.plan)) {
    fail("the new values change the module's shapes or cuts, which takes a new pipeline");
  }
  for (const SubgraphIndex stage : compiled.programs.indices()) {
    updated.compiled_.programs[SubgraphIndex(member.first_stage + stage.position())] =
        compiled.programs[stage];
  }
  return updated;
}

}  // namespace stagewise
