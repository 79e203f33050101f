#pragma once

#include <stagewise/module.hpp>

#include "graph/backend.hpp"

namespace stagewise {

struct FunctionOutput {
  std::string name;
  PortUse use;
};

/// Calls `function` with row-major host tensors under the names of its `inputs`. It must return all
/// `outputs`.
std::shared_ptr<const Program> make_function_program(Function function,
                                                     std::vector<std::string> inputs,
                                                     std::vector<FunctionOutput> outputs);

}  // namespace stagewise
