#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {

Builder chain(const std::vector<Module>& modules) {
  Builder builder;
  std::string source = "x";
  builder.input(source);
  for (std::size_t number = 0; number < modules.size(); ++number) {
    const std::string name = fmt::format("m{}", number);
    const Module& module = modules[number];
    builder.add(name, module).connect(source, name + '.' + module.inputs().at(0).name);
    source = name + '.' + module.outputs().at(0).name;
  }
  return builder.output("y", source);
}

Module function_of(const std::function<Tensor(const Tensor&)>& function,
                   const FunctionOptions& options) {
  return Module::function(
      {{"x", ElementType::Float32}}, {{"y", ElementType::Float32}},
      [function](const Tensors& inputs) {
        return Tensors{{"y", function(inputs.at("x"))}};
      },
      options);
}

}  // namespace stagewise::bench
