#include "libpipeline/backends/function/function_program.hpp"

#include "graph/tensor/strided.hpp"
#include "graph/tensor/tensor.hpp"

namespace stagewise {
namespace {

/// Tells `current_call` about a run, for as long as it exists.
class CallScope {
 public:
  explicit CallScope(const RunContext& context) : outer_(std::exchange(current, &context)) {}
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { current = outer_; }

  static inline thread_local const RunContext* current = nullptr;

 private:
  const RunContext* outer_;
};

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
    const CallScope scope(context);
    const Tensors arguments = arguments_of(inputs_, inputs);
    const Tensors returned = function_(arguments);
    std::vector<Value> outputs;
    outputs.reserve(outputs_.size());
    for (const FunctionOutput& port : outputs_) {
      const Tensor& tensor = returned.at(port.name);
      // A function may pass an input on, return one tensor twice, or keep what it returns.
      const bool needs_copy = port.use == PortUse::Result && !is_sole_owner(tensor);
      outputs.push_back(value_or_skipped(needs_copy ? tensor.clone() : tensor));
    }
    return outputs;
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
    const CallScope scope(context);
    const std::vector<Tensors> items = function_(arguments_of(inputs_, inputs));
    std::vector<Value> outputs{Tensor::of<std::int64_t>({}, {std::ssize(items)})};
    for (const std::string& name : outputs_) {
      Items port;
      for (const Tensors& item : items) {
        port.tensors.push_back(item.at(name));
      }
      outputs.emplace_back(std::move(port));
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
  const RunContext* const context = CallScope::current;
  return context != nullptr ? CallInfo{context->stream(), context->is_stopped()} : CallInfo();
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
