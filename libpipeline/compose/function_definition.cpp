#include <set>

#include "actors/gate.hpp"
#include "graph/error.hpp"
#include "graph/shape.hpp"
#include "libpipeline/backends/function/function_program.hpp"
#include "libpipeline/compose/definition.hpp"

namespace stagewise {
namespace {

void check_ports(const std::vector<TensorInfo>& ports, std::string_view role) {
  std::set<std::string> names;
  for (const TensorInfo& port : ports) {
    if (!names.insert(port.name).second) {
      fail("the function declares {} {} twice", role, quote(port.name));
    }
    if (port.type == ElementType::Undefined) {
      fail("the function's {} {} has no element type", role, quote(port.name));
    }
    check_limits(port.type, port.shape.value_or(Shape()));
  }
}

void check_returned(const Tensors& returned, const std::vector<TensorInfo>& declared) {
  for (const auto& [name, tensor] : returned) {
    if (find_named(declared, name) == nullptr) {
      fail("it returned {}, but its outputs are {}", quote(name), quote_names(declared));
    }
  }
  for (const TensorInfo& output : declared) {
    const auto found = returned.find(output.name);
    require_fit(found != returned.end() ? found->second : Tensor(), output, "output");
  }
}

class FunctionDefinition : public Definition {
 public:
  FunctionDefinition(Signature ports, Function function, std::size_t concurrency)
      : Definition(std::move(ports)), concurrency_(concurrency) {
    // A stage starts no more runs than the limit. The gate matters only where one function serves
    // several stages, or several threads of a linear executor.
    const auto shared = std::make_shared<Function>(std::move(function));
    const auto gate = concurrency > 0 ? std::make_shared<Gate>(concurrency) : nullptr;
    guarded_ = [shared, gate, outputs = signature().outputs](const Tensors& inputs) {
      const Gate::Pass turn = gate ? gate->enter() : nullptr;
      Tensors returned = (*shared)(inputs);
      check_returned(returned, outputs);
      return returned;
    };
  }

  CompiledPlan compile(const Demand& demand) const override {
    const SubgraphIndex only(0);
    CompiledPlan compiled;
    Subgraph subgraph{.backend = "function", .nodes = {"call"}, .concurrency = concurrency_};
    for (const TensorInfo& input : signature().inputs) {
      compiled.plan.inputs[input.name] = {{only, subgraph.inputs.size()}};
      subgraph.inputs.push_back(input.name);
    }
    std::vector<FunctionOutput> outputs;
    for (const auto& [name, use] : demand.outputs) {
      compiled.plan.outputs[name] = {only, outputs.size()};
      subgraph.outputs.push_back({.name = name, .is_result = true});
      outputs.push_back({name, use});
    }
    compiled.programs.add(make_function_program(guarded_, subgraph.inputs, std::move(outputs)));
    compiled.plan.subgraphs.add(std::move(subgraph));
    return compiled;
  }

 private:
  std::size_t concurrency_;
  Function guarded_;
};

}  // namespace

std::shared_ptr<const Definition> define_function(Signature signature, Function function,
                                                  const FunctionOptions& options) {
  if (!function) {
    fail("the function is empty");
  }
  if (options.concurrency < 0) {
    fail("concurrency is {}, but must not be negative", options.concurrency);
  }
  check_ports(signature.inputs, "input");
  check_ports(signature.outputs, "output");
  return std::make_shared<FunctionDefinition>(std::move(signature), std::move(function),
                                              options.concurrency);
}

}  // namespace stagewise
