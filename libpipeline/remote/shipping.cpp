#include "libpipeline/remote/shipping.hpp"

#include <algorithm>

#include "actors/wire/archive.hpp"
#include "graph/base/overloaded.hpp"
#include "graph/ops/registry.hpp"
#include "graph/ops/verify.hpp"
#include "graph/partition/row.hpp"
#include "graph/partition/typical_shapes.hpp"
#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/compose/replacement.hpp"

namespace stagewise {
namespace {

using cluster::Payload;

struct Shipment {
  StageSource::Kind kind;
  Membership membership;
};

std::string module_key(const std::string& library, const std::string& name) {
  return library.empty() ? "" : fmt::format("{} of {}", name, library);
}

bool is_python(const FunctionName& function) {
  return function.library.empty() && is_import_path(function.name);
}

/// Notes the function in `needs`, and renames it as workers know it.
void note_function(FunctionName& function, cluster::Needs& needs) {
  if (is_python(function)) {
    needs.library = PythonFunction{function.name}.module();
    needs.module = function.name;
    return;
  }
  needs.library = function.library;
  function.library = std::filesystem::path(function.library).filename();
  needs.module = module_key(function.library, function.name);
}

cluster::Needs needs_of(const Graph& graph) {
  const ByteCounts bytes = bytes_of(typical_facts(graph));
  const auto total = [&](const std::vector<OperandIndex>& operands) {
    return sum_of<double>(operands, [&](OperandIndex operand) {
      return graph.constant(operand) == nullptr ? bytes[operand] : 0;
    });
  };
  cluster::Needs needs{.input_bytes = total(graph.inputs), .output_bytes = total(graph.outputs)};
  for (const Operation& operation : graph.operations) {
    needs.live_bytes =
        std::max(needs.live_bytes, total(operation.reads()) + total(operation.outputs));
  }
  return needs;
}

/// Backends compile on trust, and this came over a network.
void require_sound(const Graph& graph, const std::vector<PortUse>& outputs) {
  cluster::require_sound(outputs.size() == graph.outputs.size());
  verify(graph);
}

/// Of the operators that we lack, a backend may compile only those that it knows.
void require_known(const Graph& graph, const Backend& backend) {
  for (const Operation& operation : graph.operations) {
    if (find_operator(operation) != nullptr) {
      for (const auto& [attribute, body] : operation.bodies()) {
        require_known(*body, backend);
      }
    } else if (const std::optional<std::string> reason = backend.decline(graph, operation)) {
      fail("{}: {}", operation.label(), *reason);
    }
  }
}

using FindBackend = std::function<std::shared_ptr<const Backend>(const std::string& name)>;

/// Only a function needs the libraries.
std::shared_ptr<const Program> build_shipped(Payload payload, const FindBackend& backends,
                                             const Libraries* libraries) {
  auto shipment = cluster::unpack<Shipment>(payload);
  payload.clear();  // So that each weight is freed once it is packed.
  StageSource source{.membership = std::move(shipment.membership)};
  const SubgraphIndex only(0);
  std::visit(Overloaded{[&](const StageSource::Kernels& kernels) {
                          source.backend = backends(kernels.backend);
                          require_sound(kernels.graph, kernels.outputs);
                          require_known(kernels.graph, *source.backend);
                        },
                        [&](const StageSource::StandIn& node) {
                          require_sound(node.graph, node.outputs);
                          source.program = make_stand_in_program(
                              node.graph, *libraries->make(node.function), node.outputs);
                        },
                        [&](const StageSource::Call& call) {
                          source.program = libraries->make(call.function)
                                               ->lower({call.outputs, call.inputs})
                                               .sources[only]
                                               .program;
                        },
                        [&](const StageSource::Gather& gather) {
                          source.program =
                              define_gather(gather.ports)->lower({}).sources[only].program;
                        }},
             shipment.kind);
  source.kind = std::move(shipment.kind);
  return build_here(std::move(source));
}

std::string describe_ports(const Signature& ports) {
  std::string text;
  for (const auto* const side : {&ports.inputs, &ports.outputs}) {
    text += side == &ports.inputs ? "takes" : " and gives";
    for (const TensorInfo& port : *side) {
      text += fmt::format(" {}: {}", quote(port.name), describe(port));
    }
  }
  return text;
}

}  // namespace

std::shared_ptr<const Program> build_for_workers(StageSource source) {
  if (!source.kind) {
    return build_here(std::move(source));
  }
  Shipment shipment{*std::exchange(source.kind, {}), source.membership};
  cluster::Needs needs;
  std::visit(Overloaded{[&](const StageSource::Kernels& kernels) {
                          needs = needs_of(kernels.graph);
                          needs.backend = kernels.backend;
                          for (const Operation& operation : kernels.graph.operations) {
                            needs.weight_bytes += static_cast<double>(source.backend->derived_bytes(
                                kernels.graph, operation, kernels.tuning));
                          }
                        },
                        [&](StageSource::StandIn& node) {
                          needs = needs_of(node.graph);
                          note_function(node.function, needs);
                        },
                        [&](StageSource::Call& call) { note_function(call.function, needs); },
                        [](const StageSource::Gather&) {}},
             shipment.kind);
  cluster::Package package = cluster::Package::of(cluster::pack(shipment), needs);
  const auto make = [source, payload = package.payload] {
    const auto own_backend = [&](const std::string&) { return source.backend; };
    return source.program ? build_here(source) : build_shipped(payload, own_backend, nullptr);
  };
  return std::make_shared<cluster::PortableProgram>(std::move(package), make);
}

Libraries::Libraries(const std::vector<std::filesystem::path>& files) {
  for (const std::filesystem::path& file : files) {
    const std::filesystem::path whole = std::filesystem::absolute(file).lexically_normal();
    if (files_.try_emplace(file.filename(), whole).first->second != whole) {
      fail("two libraries are called {}, and pipelines know them by that name alone",
           quote(file.filename().string()));
    }
    for (const std::string& name : modules_of_library(whole)) {
      modules_.insert(module_key(file.filename(), name));
    }
  }
}

void Libraries::import_module(const std::string& module) {
  const std::vector<std::string> paths =
      within("Python module", module, [&] { return interpreter().offered_by(module); });
  imported_.insert(paths.begin(), paths.end());
  modules_.insert(paths.begin(), paths.end());
}

std::shared_ptr<const Definition> Libraries::make(const FunctionName& function) const {
  const auto file = files_.find(function.library);
  if (!function.library.empty() && file == files_.end()) {
    fail("the worker was not started with the library {}", quote(function.library));
  }
  std::optional<PythonFunction> python;
  if (is_python(function)) {
    if (!imported_.contains(function.name)) {
      fail("the worker does not offer the Python function {}", quote(function.name));
    }
    python = from_marks(function.inherited, function.name, function.ports.inputs,
                        function.ports.outputs);
  }
  const Module module = ModuleAccess::make(
      ModuleAccess::Lookup{function.library.empty() ? std::filesystem::path() : file->second,
                           function.name,
                           function.settings,
                           {},
                           function.inherited,
                           true,
                           python});
  const Definition& made = ModuleAccess::definition(module);
  const std::string ports = describe_ports(made.signature());
  if (made.function_options() == nullptr || ports != describe_ports(function.ports)) {
    fail("the worker's {} {}, unlike the coordinator's", quote(function.name), ports);
  }
  return made.with({.concurrency = function.concurrency});
}

cluster::Unpack make_unpack(std::set<std::string> offered,
                            std::shared_ptr<const Libraries> libraries) {
  return [offered = std::move(offered), libraries = std::move(libraries),
          started = Backends()](Payload payload) mutable {
    const auto find = [&](const std::string& name) {
      if (offered.contains(name) && std::ranges::count(started, name, &Backend::name) == 0) {
        std::shared_ptr<const Backend> backend = make_backend(name);
        require_start(*backend);
        started.push_back(std::move(backend));
      }
      return backend_called(started, name);
    };
    return build_shipped(std::move(payload), find, libraries.get());
  };
}

}  // namespace stagewise
