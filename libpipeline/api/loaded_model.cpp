#include "libpipeline/api/loaded_model.hpp"

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/core/options.hpp"
#include "libpipeline/remote/shipping.hpp"
#include "libpipeline/remote/workers.hpp"

namespace stagewise {
namespace {

std::shared_ptr<const Topology> deployed(Graph simplified, const Backends& backends,
                                         const CutOptions& cuts, const Tuning& tuning) {
  // In two statements, so that the whole graph has let go of the weights before they are packed.
  Partition partition = make_plan(std::move(simplified), backends, cuts);
  return std::make_shared<const Topology>(compile(std::move(partition), backends, tuning));
}

}  // namespace

LoadedModel::LoadedModel(const std::filesystem::path& file, const Backends& backends,
                         const Options& options, const Cutting& cutting,
                         const cluster::Cluster* workers)
    : options_(model_options_of(options)), overridable_(std::make_shared<Overridable>()) {
  Model model = read_part(file, cutting);
  for (const auto& [name, fact] : model.unused_inputs) {
    unused_inputs_.push_back(name);
  }
  file_ = std::filesystem::absolute(file);
  overridable_->backends = backends;
  overridable_->tuning = tuning_of(options);
  Graph& graph = model.graph;
  if (!model.optional_inputs.empty()) {
    overridable_->graph = graph;
  }
  for (const OptionalInput& input : model.optional_inputs) {
    overridable_->defaults[graph.names[input.operand]] = graph.facts[input.operand].value;
    input.make_required(overridable_->graph);
  }
  signature_ = simplify_for_signature(model, backends);
  overridable_->cuts = workers != nullptr
                           ? cut_for(*workers, graph, backends, overridable_->tuning, cutting.cuts)
                           : cutting.cuts;
  deploy(deployed(std::move(graph), backends, overridable_->cuts, overridable_->tuning));
}

std::unique_ptr<Workload> LoadedModel::clone() const {
  return std::make_unique<LoadedModel>(*this);
}

Blueprint LoadedModel::outline() const {
  const Recipe::Model model{file_, {}, options_};
  return blueprint_around({"model", nullptr, std::make_shared<Recipe>(Recipe{model})}, signature_);
}

Options LoadedModel::savable(Options options) const {
  options.backends.clear();
  options.place.clear();
  return options;
}

std::shared_ptr<const Topology> LoadedModel::route(Tensors& inputs) {
  for (const std::string& name : unused_inputs_) {
    inputs.erase(name);
  }
  if (inputs.size() == signature_.inputs.size()) {
    return deployment();
  }
  Overridable& shared = *overridable_;
  inputs.insert(shared.defaults.begin(), shared.defaults.end());
  const std::lock_guard lock(shared.mutex);
  if (!shared.deployment) {
    Graph graph = shared.graph;
    simplify_with(graph, shared.backends);
    shared.deployment = deployed(std::move(graph), shared.backends, shared.cuts, shared.tuning);
  }
  return shared.deployment;
}

Pipeline load_model(const std::filesystem::path& file, const Backends& backends,
                    const Options& options, const Cutting& cutting) {
  check_executor_options(options);
  std::unique_ptr<cluster::Cluster> workers = open_cluster(options);
  return with_context(naming(file), [&] {
    auto model = std::make_unique<LoadedModel>(file, workers ? portable(backends) : backends,
                                               options, cutting, workers.get());
    return PipelineState::open(std::move(model), options, std::move(workers), file.filename());
  });
}

}  // namespace stagewise
