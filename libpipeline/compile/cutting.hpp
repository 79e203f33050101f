#pragma once

#include <stagewise/module_options.hpp>
#include <stagewise/pipeline.hpp>

#include "graph/base/mapped_file.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/partition/planner.hpp"

/// From users' options to the part of a model that runs, and its cuts.
namespace stagewise {

/// Which part of a model runs, and how that is cut.
struct Cutting {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  CutOptions cuts;
};

/// Checks the options, and reads their plan if they have one, which must be for `model`.
Cutting cutting_of(const std::filesystem::path& model, const ModelOptions& options);

inline std::filesystem::path absolute_or_empty(const std::filesystem::path& file) {
  return file.empty() ? file : std::filesystem::absolute(file);
}

inline ModelOptions model_options_of(const Options& options) {
  return {.stages = options.stages,
          .cuts = options.cuts,
          .plan = absolute_or_empty(options.plan),
          .inputs = options.inputs,
          .outputs = options.outputs,
          .backends = options.backends,
          .place = options.place};
}

/// What is left for a composition whose model has been given `model_options_of` them.
inline Options without_model_options(Options options) {
  options.stages = 0;
  options.cuts = options.inputs = options.outputs = {};
  options.plan.clear();
  options.place.clear();
  return options;
}

Cutting cutting_of(const std::filesystem::path& model, const Options& options);

Model read_part(const std::filesystem::path& model, const Cutting& cutting);

}  // namespace stagewise
