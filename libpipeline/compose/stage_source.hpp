#pragma once

#include <stagewise/library.hpp>

#include "graph/partition/compiled_plan.hpp"
#include "libpipeline/compile/member_program.hpp"
#include "libpipeline/core/signature.hpp"

/// What a stage's program is made from. Lowering ends with these, and a `Build` takes over.
namespace stagewise {

/// How a worker makes a built-in or a library's function for itself.
struct FunctionName {
  /// The library's path, of which workers are sent only the file's name; empty for a built-in one.
  std::string library;
  std::string name;
  Settings settings;
  Settings inherited;
  int concurrency = 0;
  Signature ports;
};

struct StageSource {
  // Workers are sent these four, so a change to them needs a new `protocol_version`.

  /// A part of a model, for a backend to compile.
  struct Kernels {
    std::string backend;
    Graph graph;
    std::vector<PortUse> outputs;
    Tuning tuning;
  };
  /// One node of a model, for which a function stands in.
  struct StandIn {
    FunctionName function;
    Graph graph;
    std::vector<PortUse> outputs;
  };
  /// A function or a fan-out.
  struct Call {
    FunctionName function;
    std::map<std::string, PortUse> outputs;
    std::vector<std::string> inputs;
  };
  struct Gather {
    std::vector<TensorInfo> ports;
  };
  using Kind = std::variant<Kernels, StandIn, Call, Gather>;

  /// Absent for a function in the user's own code, which no other process can make.
  std::optional<Kind> kind;
  /// For kernels, the backend that they name.
  std::shared_ptr<const Backend> backend;
  /// For all else, the program, which costs nothing to make.
  std::shared_ptr<const Program> program;
  Membership membership;
};

/// A module's own plan, whose global names are its ports, with the source of each stage.
struct LoweredModule {
  Plan plan;
  Table<SubgraphIndex, StageSource> sources;
};

using Build = std::function<std::shared_ptr<const Program>(StageSource)>;

/// The `Build` that compiles at once, for this process.
std::shared_ptr<const Program> build_here(StageSource source);

}  // namespace stagewise
