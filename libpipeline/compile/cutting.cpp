#include "libpipeline/compile/cutting.hpp"

#include <algorithm>

#include "graph/onnx/part.hpp"
#include "libpipeline/compile/saved_plan.hpp"
#include "libpipeline/core/options.hpp"

namespace stagewise {

Cutting cutting_of(const std::filesystem::path& model, const ModelOptions& options) {
  check_option("stages", options.stages, limits::stages);
  if (std::ssize(options.cuts) >= limits::stages) {
    fail("there are {} cuts, but the limit is {} stages", options.cuts.size(), limits::stages);
  }
  if (options.place.contains("")) {
    fail("a pin needs the name of a node or an operator's type");
  }
  Preferences preferences{
      options.backends.empty() ? std::vector<std::string>{"cpu"} : options.backends, options.place};
  if (options.plan.empty()) {
    const auto stages = static_cast<std::size_t>(options.stages);
    const std::size_t spread = std::max(stages, options.cuts.empty() ? 0 : options.cuts.size() + 1);
    return {options.inputs,
            options.outputs,
            {.stages = stages, .cuts = options.cuts, .spread = spread, .preferences = preferences}};
  }
  if (options.stages != 0 || !options.cuts.empty()) {
    fail("a plan gives the cuts, so it cannot go with stages or cuts");
  }
  if (model.empty()) {
    fail("a plan is for a model's file, and this graph has none");
  }
  Cutting cutting = read_plan(options.plan, model).cutting();
  for (const AssignedStage& stage : cutting.cuts.assigned) {
    if (std::ranges::count(preferences.order, stage.backend) == 0) {
      preferences.order.push_back(stage.backend);
    }
  }
  cutting.cuts.preferences = preferences;
  cutting.inputs = options.inputs.empty() ? cutting.inputs : options.inputs;
  cutting.outputs = options.outputs.empty() ? cutting.outputs : options.outputs;
  return cutting;
}

Cutting cutting_of(const std::filesystem::path& model, const Options& options) {
  ModelOptions own = model_options_of(options);
  own.plan = options.plan;  // Errors name it as the user did.
  return cutting_of(model, own);
}

Model read_part(const std::filesystem::path& model, const Cutting& cutting) {
  Model whole = read_model(model);
  take_part(whole, cutting.inputs, cutting.outputs);
  return whole;
}

}  // namespace stagewise
