#include "libpipeline/backends/function/function_program.hpp"

#include <algorithm>

#include "graph/strided.hpp"

namespace stagewise {
namespace {

bool share_memory(const Tensor& one, const Tensor& other) {
  const std::less<> before;
  return before(one.bytes().data(), other.bytes().data() + other.bytes().size()) &&
         before(other.bytes().data(), one.bytes().data() + one.bytes().size());
}

/// Functions often pass an input on, or return one tensor twice.
bool is_shared(const Tensor& output, const Tensors& arguments, const Tensors& returned) {
  const auto overlaps = [&](const auto& entry) {
    return &entry.second != &output && share_memory(entry.second, output);
  };
  return std::ranges::any_of(arguments, overlaps) || std::ranges::any_of(returned, overlaps);
}

class FunctionProgram : public Program {
 public:
  FunctionProgram(Function function, std::vector<std::string> inputs,
                  std::vector<FunctionOutput> outputs)
      : function_(std::move(function)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& /*context*/) const override {
    Tensors arguments;
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      arguments.emplace(inputs_[port], to_row_major(std::get<Tensor>(inputs[port])));
    }
    const Tensors returned = function_(arguments);
    std::vector<Value> outputs;
    outputs.reserve(outputs_.size());
    for (const FunctionOutput& port : outputs_) {
      const Tensor& tensor = returned.at(port.name);
      const bool needs_copy = port.use == PortUse::Result && is_shared(tensor, arguments, returned);
      outputs.emplace_back(needs_copy ? tensor.clone() : tensor);
    }
    return outputs;
  }

 private:
  Function function_;
  std::vector<std::string> inputs_;
  std::vector<FunctionOutput> outputs_;
};

}  // namespace

std::shared_ptr<const Program> make_function_program(Function function,
                                                     std::vector<std::string> inputs,
                                                     std::vector<FunctionOutput> outputs) {
  return std::make_shared<FunctionProgram>(std::move(function), std::move(inputs),
                                           std::move(outputs));
}

}  // namespace stagewise
