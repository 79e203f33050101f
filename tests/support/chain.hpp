#pragma once

#include <fmt/core.h>

#include <stagewise/stagewise.hpp>

namespace stagewise::test {

/// Modules "m0", "m1" and so on in a row, joined by their first ports, from input "x" to output
/// "y".
inline Builder chain(const std::vector<Module>& modules) {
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

}  // namespace stagewise::test
