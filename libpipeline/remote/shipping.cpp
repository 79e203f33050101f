#include "libpipeline/remote/shipping.hpp"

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

using cluster::Package;
using cluster::Payload;
using cluster::PortableProgram;

// A change to these, or to what they hold, needs a new `protocol_version`.

struct ForBackend {
  std::string backend;
  Graph graph;
  std::vector<PortUse> outputs;
  Tuning tuning;
};
struct ForStandIn {
  FunctionName function;
  Graph graph;
  std::vector<PortUse> outputs;
};
struct ForFunction {
  FunctionName function;
  std::map<std::string, PortUse> outputs;
  std::vector<std::string> inputs;
};
struct ForGather {
  std::vector<TensorInfo> ports;
};
struct ForMember {
  Membership membership;
  /// The first block of the inner program's payload, whose others follow this one's.
  std::string inner;
};
using Shipment = std::variant<ForBackend, ForStandIn, ForFunction, ForGather, ForMember>;

Payload pack(const Shipment& shipment) {
  return cluster::pack(shipment);
}

std::string module_key(const std::string& library, const std::string& name) {
  return library.empty() ? "" : fmt::format("{} of {}", name, library);
}

/// Notes the function in `needs`, and returns it as workers know it.
FunctionName to_ship(FunctionName function, cluster::Needs& needs) {
  needs.library = function.library;
  function.library = std::filesystem::path(function.library).filename();
  needs.module = module_key(function.library, function.name);
  return function;
}

cluster::Needs needs_of(const Graph& graph) {
  const ByteCounts bytes = bytes_of(typical_facts(graph));
  const auto total = [&](const std::vector<OperandIndex>& operands) {
    double sum = 0;
    for (const OperandIndex operand : operands) {
      sum += graph.constant(operand) == nullptr ? bytes[operand] : 0;
    }
    return sum;
  };
  cluster::Needs needs{.input_bytes = total(graph.inputs), .output_bytes = total(graph.outputs)};
  for (const Operation& operation : graph.operations) {
    needs.live_bytes =
        std::max(needs.live_bytes, total(operation.reads()) + total(operation.outputs));
  }
  return needs;
}

std::shared_ptr<const Program> with_package(Package package,
                                            std::shared_ptr<const Program> program) {
  return std::make_shared<PortableProgram>(std::move(package),
                                           [program = std::move(program)] { return program; });
}

/// Backends compile on trust, and this came over a network.
Graph verified(Graph graph, const std::vector<PortUse>& outputs) {
  cluster::Unpacker::require(outputs.size() == graph.outputs.size());
  verify(graph);
  return graph;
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

using FindBackend = std::function<const Backend&(const std::string& name)>;

std::shared_ptr<const Program> compile_shipped(ForBackend model, const FindBackend& backends) {
  const Backend& backend = backends(model.backend);
  Graph graph = verified(std::move(model.graph), model.outputs);
  require_known(graph, backend);
  return backend.compile(std::move(graph), model.outputs, model.tuning);
}

std::shared_ptr<const Program> build(Payload payload, const FindBackend& backends,
                                     const Libraries* libraries, bool is_in_member = false) {
  auto shipment = cluster::unpack<Shipment>(payload);
  if (auto* const member = std::get_if<ForMember>(&shipment)) {
    cluster::Unpacker::require(!is_in_member);
    payload[0] = cluster::Blob::of(std::move(member->inner));
    return make_member_program(member->membership,
                               build(std::move(payload), backends, libraries, true));
  }
  payload.clear();  // So that each weight is freed once it is packed.
  const SubgraphIndex only(0);
  return std::visit(
      cluster::Overloaded{
          [&](ForBackend& model) { return compile_shipped(std::move(model), backends); },
          [&](ForStandIn& node) {
            return make_stand_in_program(verified(std::move(node.graph), node.outputs),
                                         *libraries->make(node.function), node.outputs);
          },
          [&](ForFunction& call) {
            return libraries->make(call.function)
                ->compile({call.outputs, call.inputs})
                .programs[only];
          },
          [&](ForGather& gather) {
            return define_gather(gather.ports)->compile({}).programs[only];
          },
          [](ForMember&) { return std::shared_ptr<const Program>(); }},
      shipment);
}

class PortableBackend : public Backend {
 public:
  PortableBackend(std::shared_ptr<const Backend> inner, StandIns stand_ins)
      : inner_(std::move(inner)), stand_ins_(std::move(stand_ins)) {}

  std::string name() const override { return inner_->name(); }

  std::optional<std::string> decline(const Graph& graph,
                                     const Operation& operation) const override {
    return inner_->decline(graph, operation);
  }

  Traits traits() const override { return inner_->traits(); }

  std::vector<Fact> infer(const Graph& graph, const Operation& operation) const override {
    return inner_->infer(graph, operation);
  }

  bool claims(const Operation& operation) const override { return inner_->claims(operation); }

  std::vector<FusionGroup> fusion_groups(const Graph& graph, const Facts& typical) const override {
    return inner_->fusion_groups(graph, typical);
  }

  std::int64_t derived_bytes(const Graph& graph, const Operation& operation,
                             const Tuning& tuning) const override {
    return inner_->derived_bytes(graph, operation, tuning);
  }

  std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                         const Tuning& tuning) const override {
    cluster::Needs needs = needs_of(graph);
    for (const Operation& operation : graph.operations) {
      needs.weight_bytes += static_cast<double>(derived_bytes(graph, operation, tuning));
    }
    const Definition* const stand_in =
        stand_ins_.empty() ? nullptr : stand_in_of(graph, stand_ins_);
    if (stand_in == nullptr) {
      needs.backend = name();
      Package package =
          Package::of(pack(ForBackend{name(), std::move(graph), outputs, tuning}), needs);
      const auto make = [payload = package.payload, inner = inner_] {
        return build(
            payload, [&](const std::string&) -> const Backend& { return *inner; }, nullptr);
      };
      return std::make_shared<PortableProgram>(std::move(package), make);
    }
    std::shared_ptr<const Program> program = inner_->compile(graph, outputs, tuning);
    const std::optional<FunctionName> function = stand_in->name();
    if (!function) {
      return program;
    }
    Payload payload = pack(ForStandIn{to_ship(*function, needs), std::move(graph), outputs});
    return with_package(Package::of(std::move(payload), needs), std::move(program));
  }

 private:
  std::shared_ptr<const Backend> inner_;
  StandIns stand_ins_;
};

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

Backends portable(const Backends& backends, const StandIns& stand_ins) {
  Backends wrapped;
  for (const auto& backend : backends) {
    wrapped.push_back(std::make_shared<PortableBackend>(backend, stand_ins));
  }
  return wrapped;
}

std::shared_ptr<const Program> portable(std::shared_ptr<const Program> program,
                                        const Definition& definition, const Demand& demand) {
  if (definition.role() == Role::Gather) {
    return with_package(Package::of(pack(ForGather{definition.signature().inputs}), {}),
                        std::move(program));
  }
  if (const std::optional<FunctionName> function = definition.name()) {
    cluster::Needs needs;
    Payload payload = pack(ForFunction{to_ship(*function, needs), demand.outputs, demand.inputs});
    return with_package(Package::of(std::move(payload), needs), std::move(program));
  }
  return program;
}

std::shared_ptr<const Program> make_portable_member(const Membership& membership,
                                                    const std::shared_ptr<const Program>& inner) {
  const PortableProgram* const movable = PortableProgram::of(*inner);
  if (movable == nullptr) {
    return make_member_program(membership, inner);
  }
  const std::span<const std::byte> head = movable->package().payload[0].bytes;
  const ForMember member{membership, {reinterpret_cast<const char*>(head.data()), head.size()}};
  return std::make_shared<PortableProgram>(
      movable->package().with_head(pack(member)[0]), [membership, inner] {
        return make_member_program(membership, PortableProgram::of(*inner)->here());
      });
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

std::shared_ptr<const Definition> Libraries::make(const FunctionName& function) const {
  const auto file = files_.find(function.library);
  if (!function.library.empty() && file == files_.end()) {
    fail("the worker was not started with the library {}", quote(function.library));
  }
  const Module module = ModuleAccess::make(
      ModuleAccess::Lookup{function.library.empty() ? std::filesystem::path() : file->second,
                           function.name,
                           function.settings,
                           {},
                           function.inherited,
                           true});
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
    const auto find = [&](const std::string& name) -> const Backend& {
      if (offered.contains(name) && std::ranges::count(started, name, &Backend::name) == 0) {
        std::shared_ptr<const Backend> backend = make_backend(name);
        require_start(*backend);
        started.push_back(std::move(backend));
      }
      return backend_called(started, name);
    };
    return build(std::move(payload), find, libraries.get());
  };
}

}  // namespace stagewise
