#include <stagewise/module.hpp>

#include "graph/base/error.hpp"
#include "graph/base/mapped_file.hpp"
#include "graph/onnx/part.hpp"
#include "libpipeline/compile/cutting.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/compose/replacement.hpp"
#include "libpipeline/pipeline_file/pipeline_file.hpp"

namespace stagewise {
namespace {

Module model_module(Model model, const ModelOptions& options, Recipe::Model recipe) {
  const Cutting cutting = cutting_of(recipe.file, options);
  take_part(model, cutting.inputs, cutting.outputs);
  model.unused_inputs.clear();  // As a module, it has no such ports.
  StandIns stand_ins;
  for (const Blueprint::Part& replaced : replace_nodes(model.graph, options.replace)) {
    stand_ins.push_back(replaced.definition);
    recipe.replaced[replaced.name] = replaced.recipe;
  }
  recipe.options = options;
  recipe.options.replace.clear();
  recipe.options.plan = absolute_or_empty(options.plan);
  return ModuleAccess::make(define_model(std::move(model), options, cutting.cuts, stand_ins),
                            {std::move(recipe)});
}

}  // namespace

Module ModuleAccess::make(std::shared_ptr<const Definition> definition, Recipe recipe) {
  Module module;
  module.definition_ = std::move(definition);
  module.recipe_ = std::make_shared<const Recipe>(std::move(recipe));
  return module;
}

Module ModuleAccess::make(const Blueprint& blueprint) {
  return make(define_pipeline(resolve(blueprint)), {blueprint.outline()});
}

Module Module::model(const std::filesystem::path& onnx_file, const ModelOptions& options) {
  const auto read = [&] {
    Model model = read_model(onnx_file);
    return model_module(std::move(model), options, {std::filesystem::absolute(onnx_file)});
  };
  return with_context(naming(onnx_file), read);
}

Module Module::operators(const OperatorGraph& graph, const ModelOptions& options) {
  const Model model = to_model(graph);
  return model_module(model, options, {.graph = std::make_shared<const Graph>(model.graph)});
}

Module Module::function(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                        Function function, const FunctionOptions& options) {
  Signature ports{.inputs = std::move(inputs), .outputs = std::move(outputs)};
  return ModuleAccess::make(define_function(std::move(ports), std::move(function), options), {});
}

Module Module::fan_out(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                       FanOutFunction function, const FunctionOptions& options) {
  Signature ports{.inputs = std::move(inputs), .outputs = std::move(outputs)};
  return ModuleAccess::make(define_fan_out(std::move(ports), std::move(function), options), {});
}

Module Module::gather(const std::vector<TensorInfo>& ports) {
  return ModuleAccess::make(define_gather(ports), {Recipe::Gather{ports}});
}

Module Module::pipeline(const Builder& builder) {
  return ModuleAccess::make(*builder.blueprint_);
}

Module Module::pipeline(const std::filesystem::path& yaml_file) {
  return ModuleAccess::make(read_pipeline_file(yaml_file).blueprint);
}

Module Module::builtin(const std::string& name, const Settings& settings) {
  return ModuleAccess::make(ModuleAccess::Lookup{.name = name, .settings = settings});
}

Module Module::library(const std::filesystem::path& file, const std::string& name,
                       const Settings& settings) {
  if (file.empty()) {
    fail("the library's path is empty");
  }
  return ModuleAccess::make(ModuleAccess::Lookup{file, name, settings});
}

Module Module::with(const FunctionOptions& options) const {
  if (definition_->function_options() == nullptr) {
    fail("only a function or a fan-out takes a function's options");
  }
  Recipe recipe = *recipe_;
  if (auto* const named = std::get_if<Recipe::Named>(&recipe.kind)) {
    named->options = options;
  }
  return ModuleAccess::make(definition_->with(options), std::move(recipe));
}

const std::vector<TensorInfo>& Module::inputs() const {
  return definition_->signature().inputs;
}

const std::vector<TensorInfo>& Module::outputs() const {
  return definition_->signature().outputs;
}

}  // namespace stagewise
