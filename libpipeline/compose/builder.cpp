// The public `Module` and `Builder`.

#include <stagewise/builder.hpp>

#include "graph/error.hpp"
#include "graph/onnx/reader.hpp"
#include "libpipeline/compose/blueprint.hpp"
#include "libpipeline/compose/composition.hpp"
#include "libpipeline/compose/scopes.hpp"
#include "libpipeline/options.hpp"

namespace stagewise {

Module::Module(std::shared_ptr<const Definition> definition) : definition_(std::move(definition)) {}

Module Module::model(const std::filesystem::path& onnx_file, const ModelOptions& options) {
  return with_context([&] { return printable(onnx_file.string()) + ": "; },
                      [&] { return Module(define_model(read_model(onnx_file), options)); });
}

Module Module::operators(const OperatorGraph& graph, const ModelOptions& options) {
  return Module(define_model(to_model(graph), options));
}

Module Module::function(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                        Function function, const FunctionOptions& options) {
  Signature signature{.inputs = std::move(inputs), .outputs = std::move(outputs)};
  return Module(define_function(std::move(signature), std::move(function), options));
}

Module Module::fan_out(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                       FanOutFunction function, const FunctionOptions& options) {
  Signature signature{.inputs = std::move(inputs), .outputs = std::move(outputs)};
  return Module(define_fan_out(std::move(signature), std::move(function), options));
}

Module Module::gather(const std::vector<TensorInfo>& ports) {
  return Module(define_gather(ports));
}

Module Module::pipeline(const Builder& builder) {
  return Module(define_pipeline(resolve(*builder.blueprint_)));
}

const std::vector<TensorInfo>& Module::inputs() const {
  return definition_->signature().inputs;
}

const std::vector<TensorInfo>& Module::outputs() const {
  return definition_->signature().outputs;
}

Builder::Builder() : blueprint_(std::make_unique<Blueprint>()) {}

Builder::Builder(const Builder& other)
    : blueprint_(std::make_unique<Blueprint>(*other.blueprint_)) {}

Builder& Builder::operator=(const Builder& other) {
  if (this != &other) {
    *blueprint_ = *other.blueprint_;
  }
  return *this;
}

Builder::~Builder() = default;

Builder& Builder::add(std::string name, const Module& module) {
  blueprint_->modules.push_back({std::move(name), module.definition_});
  return *this;
}

Builder& Builder::input(std::string name, const std::vector<std::string>& ports) {
  return input(TensorInfo{std::move(name)}, ports);
}

Builder& Builder::input(TensorInfo input, const std::vector<std::string>& ports) {
  for (const std::string& port : ports) {
    connect(input.name, port);
  }
  blueprint_->inputs.push_back(std::move(input));
  return *this;
}

Builder& Builder::connect(std::string source, std::string port) {
  blueprint_->connections.push_back({std::move(source), std::move(port)});
  return *this;
}

Builder& Builder::output(std::string name, std::string source) {
  blueprint_->outputs.push_back({std::move(source), std::move(name)});
  return *this;
}

Builder& Builder::state(std::string source, std::string port, const Tensor& initial) {
  blueprint_->loops.push_back({{std::move(source), std::move(port)}, initial.clone()});
  return *this;
}

Builder& Builder::parameters(std::string group, std::string module,
                             std::vector<std::string> weights) {
  blueprint_->groups.push_back({std::move(group), std::move(module), std::move(weights)});
  return *this;
}

Pipeline Builder::build(const Options& options) const {
  if (options.stages != 0 || !options.cuts.empty()) {
    fail("a composition is cut module by module; give the stages and cuts in ModelOptions");
  }
  check_executor_options(options);
  return {std::make_unique<Composition>(connect_scopes(flatten(resolve(*blueprint_)))), options};
}

}  // namespace stagewise
