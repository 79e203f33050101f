#pragma once

#include "graph/hosts/search.hpp"
#include "libpipeline/compile/saved_plan.hpp"
#include "libpipeline/planning/hosts.hpp"

/// From a measured row to stages, with what they are expected to do.
namespace stagewise {

struct Choice {
  /// Their hosts are the cluster's; none on one machine.
  std::vector<HostedStage> stages;
  /// For each, on one host.
  std::vector<double> memory;
  Prediction prediction;
};

/// All stages share the threads of `machine`. `stages` is as in `CutOptions`.
Choice choose_for_machine(const MeasuredRow& row, const Host& machine, std::size_t stages);

/// Each stage has hosts to itself. Throws if the row fits in no way.
Choice choose_for_cluster(MeasuredRow row, const Cluster& cluster, Goal goal, std::size_t stages);

}  // namespace stagewise
