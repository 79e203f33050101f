#include "libpipeline/compose/composition.hpp"

#include <algorithm>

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

}  // namespace

Composition::Composition(const Blueprint& blueprint, Purpose purpose, const Tuning& tuning,
                         const Preferences& preferences)
    : outline_(blueprint.outline()) {
  outline_.values.clear();
  const Netlist flat = connect_scopes(flatten(resolve(blueprint)));
  Lowered lowered = lower(flat, purpose, tuning, preferences);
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
  deploy(std::make_shared<const Topology>(std::move(lowered.compiled)));
}

Composition::Composition(const Composition& other)
    : Workload(other), outline_(other.outline_), owners_(other.owners_), members_(other.members_) {}

std::unique_ptr<Workload> Composition::clone() const {
  const std::lock_guard lock(updating_);
  return std::unique_ptr<Workload>(new Composition(*this));
}

Blueprint Composition::outline() const {
  const std::lock_guard lock(updating_);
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

void Composition::set_params(const std::string& group, const Tensors& weights,
                             const Prepare& prepare) {
  const std::lock_guard lock(updating_);
  Member& current = members_.at(owners_.at(group));
  Member updated = current;
  check_weights(weights, parameters_.at(group).weights);
  for (const auto& [name, tensor] : weights) {
    updated.demand.weights[name] = tensor.clone();
  }
  if (current.demand.outputs.empty()) {
    current = std::move(updated);  // Nothing needs the module, so it has no programs.
    return;
  }

  const CompiledPlan compiled = updated.compile();
  if (!same_wiring(compiled.plan, current.plan)) {
    fail("the new values change the module's shapes or cuts, which takes a new pipeline");
  }
  const std::shared_ptr<const Topology> before = deployment();
  Programs programs = before->programs();
  for (const SubgraphIndex stage : compiled.programs.indices()) {
    programs[SubgraphIndex(current.first_stage + stage.position())] = compiled.programs[stage];
  }
  auto after = std::make_shared<const Topology>(before->with_programs(std::move(programs)));
  prepare(after);
  deploy(std::move(after));
  current = std::move(updated);
}

}  // namespace stagewise
