#include <stagewise/builder.hpp>

#include "libpipeline/compose/blueprint.hpp"

namespace stagewise {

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
  blueprint_->modules.push_back(ModuleAccess::part(std::move(name), module));
  return *this;
}

Builder& Builder::input(std::string name, const std::vector<std::string>& ports) {
  return input(TensorInfo{std::move(name)}, ports);
}

Builder& Builder::input(TensorInfo input, const std::vector<std::string>& ports) {
  for (const std::string& port : ports) {
    connect(input.name, port);
  }
  blueprint_->inputs.push_back({std::move(input)});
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

}  // namespace stagewise
