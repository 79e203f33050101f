// flow_bench [MODEL...]: the models, which must take inputs of one shape, are run in a chain, and
// the last is profiled.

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

int main(int count, char** arguments) try {
  using namespace stagewise::bench;
  print_row("Measure", "Result");
  print_row("---", "---");
  measure_byte_bounds();
  measure_hops();
  measure_idling();
  if (count > 1) {
    measure_chained_models({arguments + 1, arguments + count});
    measure_profiling(arguments[count - 1]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "flow_bench: %s\n", error.what());
  return 1;
}
