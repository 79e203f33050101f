#pragma once

#include "libpipeline/compose/blueprint.hpp"
#include "libpipeline/compose/lowering.hpp"
#include "libpipeline/compose/workload.hpp"

namespace stagewise {

/// Modules that run as one plan.
class Composition : public Workload {
 public:
  Composition(const Blueprint& blueprint, Purpose purpose, const Tuning& tuning,
              const Preferences& preferences);

  void set_params(const std::string& group, const Tensors& weights,
                  const Prepare& prepare) override;
  std::unique_ptr<Workload> clone() const override;
  Blueprint outline() const override;

 private:
  /// The caller holds the other's `updating_`.
  Composition(const Composition& other);

  Blueprint outline_;
  std::map<std::string, ModuleIndex> owners_;
  /// Only the owners of groups, so that no other model's unpacked weights are kept.
  std::map<ModuleIndex, Member> members_;
  mutable std::mutex updating_;
};

}  // namespace stagewise
