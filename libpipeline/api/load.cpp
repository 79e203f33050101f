// The three ways to a `Pipeline`: from a file, from a module and from a builder.

#include "libpipeline/api/load.hpp"

#include "graph/base/error.hpp"
#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "libpipeline/remote/workers.hpp"

namespace stagewise {
namespace {

CompileOptions compile_options_of(const Options& options, Preferences preferences) {
  const bool is_here = options.workers.empty();
  return {is_here ? Purpose::Here : Purpose::Workers, tuning_of(options), std::move(preferences),
          is_here ? build_here : build_for_workers, std::make_shared<Options>(options)};
}

Pipeline compose(const Blueprint& blueprint, const Options& options, std::string title = "") {
  if (options.stages != 0 || !options.cuts.empty() || !options.plan.empty()) {
    fail(
        "a composition is cut module by module; give the stages and cuts, or a plan, to its "
        "models");
  }
  if (!options.inputs.empty() || !options.outputs.empty()) {
    fail("only a model has parts; give the inputs and outputs to that module of the composition");
  }
  check_executor_options(options);
  Composition composition(blueprint,
                          compile_options_of(options, {options.backends, options.place}));
  return PipelineState::open(std::make_shared<PipelineState>(options, std::move(title)),
                             std::move(composition));
}

/// The caller's options, with the file's where those leave the choice open.
Options merged(Options options, const Options& written) {
  options.threads = options.threads != 0 ? options.threads : written.threads;
  options.in_flight = options.in_flight != 0 ? options.in_flight : written.in_flight;
  options.in_flight_bytes =
      options.in_flight_bytes != 0 ? options.in_flight_bytes : written.in_flight_bytes;
  options.precision = options.precision ? options.precision : written.precision;
  options.backends = options.backends.empty() ? written.backends : options.backends;
  options.place.insert(written.place.begin(), written.place.end());
  options.workers = options.workers.empty() ? written.workers : options.workers;
  options.keys = options.keys.empty() ? written.keys : options.keys;
  options.low_memory = options.low_memory || written.low_memory;
  return options;
}

}  // namespace

Pipeline open_model(const std::shared_ptr<PipelineState>& state, const std::filesystem::path& file,
                    Model model, const Backends& backends, const CutOptions& cuts) {
  const Options& options = state->given;
  const auto choose_cuts = [&](const Graph& graph) {
    return state->workers ? cut_for(*state->workers, graph, backends, tuning_of(options), cuts)
                          : cuts;
  };
  Tensors defaults;
  for (const OptionalInput& input : model.optional_inputs) {
    defaults[model.graph.names[input.operand]] = model.graph.facts[input.operand].value;
  }
  const Recipe recipe{Recipe::Model{absolute(file), {}, model_options_of(options)}};
  const Blueprint::Part part{"model", define_lone_model(std::move(model), backends, choose_cuts),
                             std::make_shared<Recipe>(recipe)};
  return PipelineState::open(state, {part, std::move(defaults), compile_options_of(options, {})});
}

Pipeline load_model(const std::filesystem::path& file, const Backends& backends,
                    const Options& options, const Cutting& cutting) {
  check_executor_options(options);
  const auto state = std::make_shared<PipelineState>(options, file.filename());
  return with_context(naming(file), [&] {
    return open_model(state, file, read_part(file, cutting), backends, cutting.cuts);
  });
}

Pipeline load(const std::filesystem::path& model, const Options& options) {
  if (is_pipeline_file(model)) {
    const PipelineFile file = read_pipeline_file(model);
    return compose(file.blueprint, merged(options, file.options), model.filename());
  }
  const Cutting cutting = cutting_of(model, options);
  return load_model(model, backends_for(cutting.cuts, !options.workers.empty()), options, cutting);
}

Pipeline load(const Module& module, const Options& options) {
  const Blueprint::Part part = ModuleAccess::part("model", module);
  return compose(blueprint_around(part, part.definition->signature()), options);
}

Pipeline Builder::build(const Options& options) const {
  return compose(*blueprint_, options);
}

}  // namespace stagewise
