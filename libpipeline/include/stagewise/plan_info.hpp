#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace stagewise {

/// An entry in the `inputs` or the `outputs` of a stage.
struct StagePort {
  std::size_t stage = 0;
  std::size_t port = 0;

  bool operator==(const StagePort&) const = default;
};

struct StageInfo {
  std::string backend;
  /// The model's nodes that it runs.
  std::vector<std::string> nodes;
  /// Tensor names. An edge joins each output to the inputs of the same name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Its part of the model's estimated cost, from 0 to 1.
  double estimated_share = 0;
};

/// How a model was cut.
struct PlanInfo {
  std::vector<StageInfo> stages;
  /// Where each global input goes; nowhere if nothing reads it.
  std::map<std::string, std::vector<StagePort>> inputs;
  /// Where each global output comes from.
  std::map<std::string, StagePort> outputs;
};

}  // namespace stagewise
