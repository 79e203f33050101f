#include "libpipeline/backends/function/function_program.hpp"

#include "graph/base/at_exit.hpp"
#include "graph/base/mapped.hpp"
#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

thread_local const RunContext* current_run = nullptr;

/// Tells `current_call` about a run, for as long as the result exists.
auto enter_call(const RunContext& context) {
  return AtExit([outer = std::exchange(current_run, &context)] { current_run = outer; });
}

Tensors arguments_of(const std::vector<std::string>& names, const std::vector<Value>& inputs) {
  Tensors arguments;
  for (std::size_t port = 0; port < names.size(); ++port) {
    arguments.emplace(names[port], to_row_major(std::get<Tensor>(inputs[port])));
  }
  return arguments;
}

class FunctionProgram : public Program {
 public:
  FunctionProgram(Function function, std::vector<std::string> inputs,
                  std::vector<FunctionOutput> outputs)
      : function_(std::move(function)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    const auto scope = enter_call(context);
    const Tensors arguments = arguments_of(inputs_, inputs);
    const Tensors returned = function_(arguments);
    return mapped(outputs_, [&](const FunctionOutput& port) {
      const Tensor& tensor = returned.at(port.name);
      // A function may pass an input on, return one tensor twice, or keep what it returns.
      const bool needs_copy = port.use == PortUse::Result && !is_sole_owner(tensor);
      return value_or_skipped(needs_copy ? tensor.clone() : tensor);
    });
  }

 private:
  Function function_;
  std::vector<std::string> inputs_;
  std::vector<FunctionOutput> outputs_;
};

class FanOutProgram : public Program {
 public:
  FanOutProgram(FanOutFunction function, std::vector<std::string> inputs,
                std::vector<std::string> outputs)
      : function_(std::move(function)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  std::vector<Value> run(const std::vector<Value>& inputs,
                         const RunContext& context) const override {
    const auto scope = enter_call(context);
    const std::vector<Tensors> items = function_(arguments_of(inputs_, inputs));
    std::vector<Value> outputs{Tensor::of<std::int64_t>({}, {std::ssize(items)})};
    for (const std::string& name : outputs_) {
      outputs.emplace_back(
          Items{mapped(items, [&](const Tensors& item) { return item.at(name); })});
    }
    return outputs;
  }

 private:
  FanOutFunction function_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace

CallInfo current_call() {
  return current_run ? CallInfo{current_run->stream(), current_run->is_stopped()} : CallInfo();
}

std::shared_ptr<const Program> make_fan_out_program(FanOutFunction function,
                                                    std::vector<std::string> inputs,
                                                    std::vector<std::string> outputs) {
  return std::make_shared<FanOutProgram>(std::move(function), std::move(inputs),
                                         std::move(outputs));
}

std::shared_ptr<const Program> make_function_program(Function function,
                                                     std::vector<std::string> inputs,
                                                     std::vector<FunctionOutput> outputs) {
  return std::make_shared<FunctionProgram>(std::move(function), std::move(inputs),
                                           std::move(outputs));
}

}  // namespace stagewise
