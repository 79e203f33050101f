#pragma once

#include "libpipeline/compile/cutting.hpp"

/// Plans in files, as docs/planning.md describes them.
namespace stagewise {

inline constexpr int plan_version = 1;

struct Prediction {
  double throughput = 0;
  /// Of a lone request, in seconds.
  double latency = 0;
  /// Why the plan is as it is, and what limits it.
  std::vector<std::string> notes;
};

struct SavedPlan {
  struct Stage : AssignedStage {
    /// Each has a replica. None for a plan for one machine.
    std::vector<std::string> hosts;
    /// What one of them needs, for this stage and its neighbours there; 0 if it was not measured.
    std::int64_t memory_bytes = 0;
  };

  Cutting cutting() const;

  /// The file's name, and a hash of its bytes.
  std::string model_name;
  std::string model_hash;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Stage> stages;
  /// Absent if the stages' times are estimates.
  std::optional<Prediction> prediction;
};

std::string hash_of_model(const std::filesystem::path& model);

/// Throws unless it is a plan for `model`. Errors name the file.
SavedPlan read_plan(const std::filesystem::path& file, const std::filesystem::path& model);
void write_plan(const std::filesystem::path& file, const SavedPlan& plan);

}  // namespace stagewise
