// A plan's subgraphs as ONNX files, and the pipeline file that joins them.

#include "graph/onnx/writer.hpp"
#include "graph/passes/passes.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/io/whole_file.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/planning/planning.hpp"
#include "libpipeline/planning/ranks.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

/// The numbers are equally long, so that the files sort in their order.
std::string name_of(const Plan& plan, SubgraphIndex stage) {
  const std::size_t digits = std::to_string(plan.subgraphs.size() - 1).size();
  return fmt::format("stage_{:0{}}", stage.position(), digits);
}

fs::path weights_beside(const fs::path& file) {
  return fs::path(file).replace_extension(".weights");
}

void write_stage(const Graph& graph, const Opsets& opsets, const fs::path& file) {
  WriteOptions options{.renames_twins = true};
  // The model's own, with which its functions' opsets are compatible.
  if (const auto standard = opsets.find(""); standard != opsets.end()) {
    options.opsets = {*standard};
  }
  std::optional<io::WholeFile> weights;
  if (needs_weights_file(graph)) {
    weights.emplace(weights_beside(file));
    options.weights_file = weights_beside(file).filename();
    options.append_weights = [&](io::Bytes bytes) { weights->append(bytes); };
  }
  const std::string contents = encode_model(graph, options);
  if (weights) {
    weights->commit();
  }
  io::write_whole(file, contents);
}

Blueprint joining(const Plan& plan, const Signature& signature, const fs::path& folder) {
  Blueprint blueprint;
  const auto port_name = [&](const Port& port) {
    return name_of(plan, port.subgraph) + '.' + plan.subgraphs[port.subgraph].inputs[port.index];
  };
  for (const TensorInfo& input : signature.inputs) {
    blueprint.inputs.push_back({input});
    for (const Port& port : plan.inputs.at(input.name)) {
      blueprint.connections.push_back({input.name, port_name(port)});
    }
  }
  for (const SubgraphIndex stage : plan.subgraphs.indices()) {
    const std::string name = name_of(plan, stage);
    Recipe::Model model{fs::absolute(folder) / (name + ".onnx")};
    if (const std::string& backend = plan.subgraphs[stage].backend; backend != "cpu") {
      model.options.backends = {backend};
    }
    blueprint.modules.push_back({name, nullptr, std::make_shared<Recipe>(Recipe{model})});
    for (const OutputPort& output : plan.subgraphs[stage].outputs) {
      for (const Port& port : output.consumers) {
        blueprint.connections.push_back({name + '.' + output.name, port_name(port)});
      }
    }
  }
  for (const TensorInfo& output : signature.outputs) {
    blueprint.outputs.push_back(
        {name_of(plan, plan.outputs.at(output.name).subgraph) + '.' + output.name, output.name});
  }
  return blueprint;
}

}  // namespace

std::vector<std::string> export_stages(const fs::path& model, const Cutting& cutting,
                                       const Backends& backends, const fs::path& folder,
                                       const ExportOptions& options) {
  Model part = with_context(naming(model), [&] { return read_part(model, cutting); });
  const Signature signature = simplify_for_signature(part, backends);
  Partition partition = make_plan(std::move(part.graph), backends, cutting.cuts);
  std::vector<std::string> unranked = fill_in_ranks(partition, part.annotations, options.observe);
  const Blueprint blueprint = joining(partition.plan, signature, folder);
  const auto file_of = [&](SubgraphIndex stage) {
    return folder / (name_of(partition.plan, stage) + ".onnx");
  };
  if (options.check) {
    options.check(folder / "pipeline.yaml");
    for (const SubgraphIndex stage : partition.graphs.indices()) {
      options.check(file_of(stage));
      options.check(weights_beside(file_of(stage)));
    }
  }
  for (const SubgraphIndex stage : partition.graphs.indices()) {
    write_stage(partition.graphs[stage], part.opsets, file_of(stage));
  }
  write_pipeline_file(folder / "pipeline.yaml", {blueprint});
  return unranked;
}

}  // namespace stagewise
