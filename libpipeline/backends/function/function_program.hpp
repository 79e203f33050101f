#pragma once

#include <stagewise/module.hpp>

#include "graph/backend/backend.hpp"

/// Programs that call users' functions. Those get row-major host tensors under the names of
/// `inputs`, and must return all `outputs`, where no tensor means a skip.
namespace stagewise {

inline constexpr std::string_view function_backend_name = "function";

struct FunctionOutput {
  std::string name;
  PortUse use;
};

std::shared_ptr<const Program> make_function_program(Function function,
                                                     std::vector<std::string> inputs,
                                                     std::vector<FunctionOutput> outputs);

/// Its first output is the number of items, and the others are `Items`.
std::shared_ptr<const Program> make_fan_out_program(FanOutFunction function,
                                                    std::vector<std::string> inputs,
                                                    std::vector<std::string> outputs);

/// Stacks the `Items` of each input after the count along a new first axis. `ports` describe one
/// item, which gives the shape when there is none.
std::shared_ptr<const Program> make_gather_program(std::vector<TensorInfo> ports);

}  // namespace stagewise
