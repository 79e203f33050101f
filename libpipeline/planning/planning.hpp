#pragma once

#include "graph/hosts/search.hpp"
#include "libpipeline/compile/saved_plan.hpp"
#include "libpipeline/planning/hosts.hpp"
#include "libpipeline/planning/measure.hpp"

/// Plans to keep. Errors name the model's file.
namespace stagewise {

/// The cuts that loading the model makes, by the backends' estimates.
SavedPlan estimated_plan(const std::filesystem::path& model, const Cutting& cutting,
                         const Backends& backends);

/// What to plan for.
struct Target {
  /// The one that measured.
  Host machine;
  /// Without one, the plan is for `machine`.
  std::optional<Cluster> cluster;
  Goal goal = Goal::Throughput;
};

SavedPlan measured_plan(const std::filesystem::path& model, const Cutting& cutting,
                        const Backends& backends, const Measurements& measured,
                        const Target& target);

struct ExportOptions {
  /// Sees the path of each file before any is written.
  std::function<void(const std::filesystem::path&)> check;
  /// As for `fill_in_ranks`.
  std::function<Report()> observe;
};

/// Writes stage_N.onnx for each subgraph, and pipeline.yaml, which joins them. It returns the ports
/// that it had to write without a rank.
std::vector<std::string> export_stages(const std::filesystem::path& model, const Cutting& cutting,
                                       const Backends& backends,
                                       const std::filesystem::path& folder,
                                       const ExportOptions& options = {});

}  // namespace stagewise
