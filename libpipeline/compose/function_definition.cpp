// The modules that run on the function backend: functions, fan-outs and gathers.

#include <set>

#include "actors/threads/gate.hpp"
#include "graph/base/error.hpp"
#include "libpipeline/backends/function/function_program.hpp"
#include "libpipeline/compose/definition.hpp"
#include "libpipeline/compose/scheduling.hpp"
#include "libpipeline/core/options.hpp"

namespace stagewise {
namespace {

Signature checked(Signature signature) {
  for (const auto* const ports : {&signature.inputs, &signature.outputs}) {
    std::set<std::string> names;
    for (const TensorInfo& port : *ports) {
      if (!names.insert(port.name).second) {
        fail("port {} is declared twice", quote(port.name));
      }
      if (port.name.starts_with(count_name)) {
        fail("port {} starts with {}, which is reserved", quote(port.name), quote(count_name));
      }
      check_declared(port, "port");
    }
  }
  return signature;
}

void check_returned(const Tensors& returned, const std::vector<TensorInfo>& declared) {
  for (const auto& [name, tensor] : returned) {
    if (find_named(declared, name) == nullptr) {
      fail("it returned {}, but its outputs are {}", quote(name), quote_names(declared));
    }
  }
  for (const TensorInfo& output : declared) {
    const auto found = returned.find(output.name);
    if (found == returned.end()) {
      fail("it did not return output {}", quote(output.name));
    }
    if (found->second) {
      require_fit(found->second, output, "output");
    }
  }
}

/// What functions and fan-outs have in common: one function object, however often the module is
/// used, that admits only so many calls at once. A stage starts no more anyway, so a call waits
/// only where the function serves several stages, or several threads of a linear executor.
template <typename Callable>
class CallableDefinition : public Definition {
 public:
  CallableDefinition(Signature ports, Role role, std::shared_ptr<Callable> function,
                     const FunctionOptions& options)
      : Definition(checked(std::move(ports)), role),
        function_(std::move(function)),
        options_(options),
        scheduling_(scheduling_of(options, signature())),
        gate_(options.concurrency > 0 ? std::make_shared<Gate>(options.concurrency) : nullptr) {
    if (!*function_) {
      fail("the function is empty");
    }
    if (role == Role::FanOut && options.batching.size > 1) {
      fail("a fan-out cannot be batched");
    }
  }

  bool keeps_order() const override { return options_.in_order; }
  const FunctionOptions* function_options() const override { return &options_; }

  std::shared_ptr<const Definition> with(const FunctionOptions& options) const override {
    const auto other =
        std::make_shared<CallableDefinition>(signature(), role(), function_, options);
    return name_ ? other->named(*name_) : other;
  }

  std::shared_ptr<const Definition> named(const FunctionName& name) const override {
    const auto other = std::make_shared<CallableDefinition>(*this);
    other->name_ = name;
    other->name_->concurrency = options_.concurrency;
    other->name_->ports = signature();
    return other;
  }

  std::optional<FunctionName> name() const override { return name_; }

  LoweredModule lower(const Demand& demand) const override;

 private:
  StageSource source_of(std::shared_ptr<const Program> program, const Demand& demand) const {
    StageSource source{.program = std::move(program)};
    if (name_) {
      source.kind = StageSource::Call{*name_, demand.outputs, demand.inputs};
    }
    return source;
  }

  auto guarded() const {
    return [gate = gate_, function = function_](const Tensors& inputs) {
      const Gate::Pass turn = gate ? gate->enter() : nullptr;
      return (*function)(inputs);
    };
  }

  std::shared_ptr<Callable> function_;
  FunctionOptions options_;
  Scheduling scheduling_;
  std::shared_ptr<Gate> gate_;
  std::optional<FunctionName> name_;
};

LoweredModule single_stage(Subgraph subgraph, const std::vector<std::string>& outputs,
                           StageSource source) {
  const SubgraphIndex only(0);
  LoweredModule lowered;
  subgraph.backend = function_backend_name;
  for (std::size_t port = 0; port < subgraph.inputs.size(); ++port) {
    lowered.plan.inputs[subgraph.inputs[port]] = {{only, port}};
  }
  for (const std::string& name : outputs) {
    lowered.plan.outputs[name] = {only, subgraph.outputs.size()};
    subgraph.outputs.push_back({.name = name, .is_result = true});
  }
  lowered.plan.subgraphs.add(std::move(subgraph));
  lowered.sources.add(std::move(source));
  return lowered;
}

template <>
LoweredModule CallableDefinition<Function>::lower(const Demand& demand) const {
  std::vector<std::string> names;
  std::vector<FunctionOutput> outputs;
  for (const auto& [name, use] : demand.outputs) {
    names.push_back(name);
    outputs.push_back({name, use});
  }
  const auto call = [function = guarded(), declared = signature().outputs](const Tensors& inputs) {
    Tensors returned = function(inputs);
    check_returned(returned, declared);
    return returned;
  };
  Subgraph subgraph{.nodes = {"call"}, .inputs = demand.inputs, .scheduling = scheduling_};
  set_batch_ports(subgraph.scheduling.batch, options_.batching, demand.inputs, names);
  return single_stage(subgraph, names,
                      source_of(make_function_program(call, demand.inputs, outputs), demand));
}

/// Inputs that the function has not declared are carried along: each item gets them as they are.
template <>
LoweredModule CallableDefinition<FanOutFunction>::lower(const Demand& demand) const {
  const auto call = [function = guarded(), ports = signature()](Tensors carried) {
    Tensors inputs;
    for (const TensorInfo& input : ports.inputs) {
      inputs.insert(carried.extract(input.name));
    }
    std::vector<Tensors> items = function(inputs);
    for (Tensors& item : items) {
      check_returned(item, ports.outputs);
      item.insert(carried.begin(), carried.end());
    }
    return items;
  };
  auto outputs = mapped(demand.outputs, [](const auto& entry) { return entry.first; });
  std::erase(outputs, count_name);
  auto program = make_fan_out_program(call, demand.inputs, outputs);
  outputs.emplace(outputs.begin(), count_name);
  return single_stage(
      {.nodes = {"fan_out"}, .inputs = demand.inputs, .scheduling = scheduling_, .role = role()},
      outputs, source_of(std::move(program), demand));
}

class GatherDefinition : public Definition {
 public:
  explicit GatherDefinition(Signature ports)
      : Definition(checked(std::move(ports)), Role::Gather) {}

  /// With all its ports, read or not, since a skip at any of them drops the item.
  LoweredModule lower(const Demand& /*demand*/) const override {
    const auto outputs = mapped(signature().inputs, &TensorInfo::name);
    std::vector<std::string> inputs = outputs;
    inputs.emplace(inputs.begin(), count_name);
    return single_stage({.nodes = {"gather"}, .inputs = inputs, .role = role()}, outputs,
                        {.kind = StageSource::Gather{signature().inputs},
                         .program = make_gather_program(signature().inputs)});
  }
};

}  // namespace

std::shared_ptr<const Definition> define_function(Signature signature, Function function,
                                                  const FunctionOptions& options) {
  return std::make_shared<CallableDefinition<Function>>(
      std::move(signature), Role::Compute, std::make_shared<Function>(std::move(function)),
      options);
}

std::shared_ptr<const Definition> define_fan_out(Signature signature, FanOutFunction function,
                                                 const FunctionOptions& options) {
  return std::make_shared<CallableDefinition<FanOutFunction>>(
      std::move(signature), Role::FanOut, std::make_shared<FanOutFunction>(std::move(function)),
      options);
}

std::shared_ptr<const Definition> define_gather(const std::vector<TensorInfo>& ports) {
  if (ports.empty()) {
    fail("a gather needs at least one port");
  }
  Signature signature{.inputs = ports, .outputs = ports};
  for (TensorInfo& output : signature.outputs) {
    if (output.shape) {
      output.shape->insert(output.shape->begin(), free_size);
    }
  }
  return std::make_shared<GatherDefinition>(std::move(signature));
}

}  // namespace stagewise
