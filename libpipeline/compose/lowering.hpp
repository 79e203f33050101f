#pragma once

#include "libpipeline/compose/netlist.hpp"

/// From a flat netlist to the one plan. Each module is planned and compiled on its own, so that new
/// weights for one leave the others alone.
namespace stagewise {

/// A module in a lowered composition.
struct Member {
  Netlist::Instance instance;
  Demand demand;
  /// Its own plan, which has no subgraphs if nothing needs the module.
  Plan plan;
  /// Where those subgraphs start in the whole plan.
  std::size_t first_stage = 0;

  /// Its programs name it in their errors, and refuse inputs that its ports do not allow.
  CompiledPlan compile(const Build& build) const;
};

/// What a whole composition is compiled for.
struct CompileOptions {
  Purpose purpose = Purpose::Here;
  Tuning tuning;
  Preferences preferences;
  Build build = build_here;
  /// As in `Demand`.
  std::shared_ptr<const Options> options;
};

struct Lowered {
  CompiledPlan compiled;
  Table<ModuleIndex, Member> members;
};

Lowered lower(Netlist netlist, const CompileOptions& options);

}  // namespace stagewise
