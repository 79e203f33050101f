#pragma once

#include <stagewise/stagewise.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

/// Small modules on vectors of floats.
namespace stagewise::test {

inline TensorInfo vector_port(std::string name) {
  return {std::move(name), ElementType::Float32, Shape{free_size}};
}

/// y = x * factor + offset, where both are weights, in two stages.
inline Module affine(float factor, float offset) {
  return Module::operators(
      {.inputs = {vector_port("x")},
       .weights = {{"factor", floats({factor})}, {"offset", floats({offset})}},
       .nodes = {{"Mul", {"x", "factor"}, {"scaled"}}, {"Add", {"scaled", "offset"}, {"y"}}},
       .outputs = {"y"}},
      {.stages = 2});
}

/// y = a - b
inline Module subtract() {
  return Module::operators({.inputs = {vector_port("a"), vector_port("b")},
                            .nodes = {{"Sub", {"a", "b"}, {"y"}}},
                            .outputs = {"y"}});
}

/// y = x, after `hook` has seen x's first element.
inline Module relay(const std::function<void(float)>& hook, int concurrency = 1) {
  const auto function = [hook](const Tensors& inputs) {
    hook(inputs.at("x").values<float>()[0]);
    return Tensors{{"y", inputs.at("x")}};
  };
  return Module::function({vector_port("x")}, {vector_port("y")}, function, {concurrency});
}

/// Modules "m0", "m1" and so on in a row, from input "x" to output "y".
inline Builder chain(const std::vector<Module>& modules) {
  Builder builder;
  std::string source = "x";
  builder.input(source);
  for (std::size_t number = 0; number < modules.size(); ++number) {
    const std::string name = fmt::format("m{}", number);
    builder.add(name, modules[number]).connect(source, name + ".x");
    source = name + ".y";
  }
  return builder.output("y", source);
}

inline Tensors request_of(float value) {
  return {{"x", floats({value})}};
}

inline float answer_of(std::future<Tensors> result) {
  return result.get().at("y").values<float>()[0];
}

}  // namespace stagewise::test
