#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stagewise/precision.hpp>

#include "graph/backend/profile.hpp"
#include "graph/backend/value.hpp"

/// The interface that every backend implements, and through which stages run their kernels.
namespace stagewise {

/// What the executor tells a run about the machine around it.
class RunContext {
 public:
  virtual ~RunContext() = default;

  /// How many threads a parallel loop should use right now: all of them for a lone request, and
  /// 1 while there are enough runs to keep every core busy.
  virtual int parallelism() const = 0;

  /// Calls `body` with each number below `count`, and has the pipeline's idle compute threads help.
  /// It is for a run on a thread of its own, as a device's is, whose `parallelism` is always 1.
  virtual void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const {
    for (std::size_t number = 0; number < count; ++number) {
      body(number);
    }
  }

  /// Whether nobody waits for the run's outputs any more. A long run should ask, and then throw.
  virtual bool is_stopped() const { return false; }

  /// The number of the request's stream; 0 outside any.
  virtual std::uint64_t stream() const { return 0; }

  /// Where to record the nodes of `Program::describe`; null unless the run is profiled.
  virtual NodeLog* log() const { return nullptr; }
};

/// A compiled subgraph.
///
/// Ownership: a stage holds it for as long as any request names its version, and clones of a
/// pipeline share it. It owns its packed weights, and must not refer to the backend that made it.
/// An output owns its memory or shares an input's, and stays valid after the program is gone.
///
/// Threads: any number of threads may run it at once, and any thread may destroy it. Whatever it
/// caches must never change a result, since a request may run again on another copy. A run that
/// counts on something cached which is not there gives `Skipped` for all its outputs.
///
/// Failure: a run throws to fail its request alone, and leaves the program usable. `std::bad_alloc`
/// and an `Error` with `Fault::Runtime` say that another machine may succeed.
class Program {
 public:
  virtual ~Program() = default;

  /// Maps one value for each input port to one for each output port, and throws to fail the
  /// request. Inputs may be in any layout and on any device, and are never written to.
  virtual std::vector<Value> run(const std::vector<Value>& inputs,
                                 const RunContext& context) const = 0;

  /// Likewise, but the first output ports each have a row-major host buffer, or no tensor. The
  /// program may make an output there if type and size agree. One that holds an input is only for
  /// its view.
  virtual std::vector<Value> run_into(const std::vector<Value>& inputs,
                                      std::span<const Tensor> /*destinations*/,
                                      const RunContext& context) const {
    return run(inputs, context);
  }

  /// Whether a run never waits or loops, so that one like an earlier short run is likely short too.
  virtual bool is_predictable() const { return false; }

  /// Its kernels, for the runtime graph. One that names no ports is shown as a single node.
  virtual ProgramInfo describe() const { return {}; }
};

/// A program that can make its outputs in the caller's buffers, and so defines only `run_into`.
class BufferProgram : public Program {
 public:
  std::vector<Value> run(const std::vector<Value>& inputs, const RunContext& context) const final {
    return run_into(inputs, {}, context);
  }
};

/// Operations that a backend runs as one kernel, and which no automatic cut may part.
struct FusionGroup {
  /// In topological order. Only the last one's outputs are read outside the group.
  std::vector<OperationIndex> operations;
  double estimated_seconds = 0;
};

/// How an output port's value is used.
enum class PortUse : std::uint8_t {
  /// Only other stages read it, so it may have any layout and share memory with other values.
  Internal,
  /// The caller gets it: row-major, on the host, and sharing memory with nothing else.
  Result,
  /// Only stages of the same backend read it, so it may also stay on that one's device.
  Resident,
};

/// What the user trades speed against.
struct Tuning {
  Precision precision = Precision::Float32;
  /// Then weights are kept in no form that is larger than the model's.
  bool low_memory = false;
};

/// A way of running subgraphs. The planner asks it what it can run and at what cost, and then has
/// it compile each of its subgraphs.
///
/// Ownership: it is shared by the pipelines that use it. It keeps no reference to an argument.
///
/// Threads: any thread may call any function, also several at once.
///
/// Failure: `start` and `compile` throw, which fails the loading. The other functions must work
/// without `start`, since a coordinator plans for devices that only its workers have. What it
/// cannot run it tells through `decline`, and not by failing later.
class Backend {
 public:
  struct Traits {
    /// What a stage costs a request beyond its work, and each byte that enters or leaves it.
    double crossing_seconds = 0;
    double crossing_seconds_per_byte = 0;
    /// If not 0, its runs wait for a device: they get threads of their own, so many to a stage.
    /// Only then are its ports ever `Resident`.
    std::size_t device_runs = 0;
    /// Whether `decline` also answers for all that is in an operation's bodies.
    bool judges_bodies = false;
    /// Whether it gains nothing from 16-bit floats. Where all of a plan's backends say so, values
    /// pass between stages in float32 too, so that cuts change no result.
    bool prefers_float32 = false;
  };

  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual Traits traits() const { return {}; }

  /// Says what it runs on, or throws the reason why it cannot run on this machine.
  virtual std::string start() const { return ""; }

  /// Why it cannot run `operation`, or nothing if it can. Equal reasons are reported together, so
  /// a reason names the operator and not the node. An empty one is not worth telling.
  virtual std::optional<std::string> decline(const Graph& graph,
                                             const Operation& operation) const = 0;

  /// For an operation that our rules lack or refuse: a fact for each output, or none if the backend
  /// cannot run it either. An output that is no tensor of one of our types has an undefined type.
  virtual std::vector<Fact> infer(const Graph& /*graph*/, const Operation& /*operation*/) const {
    return {};
  }

  /// Whether `operation` is for it alone, and must have a subgraph to itself.
  virtual bool claims(const Operation& /*operation*/) const { return false; }

  /// Puts every operation of `graph` in one group. `typical` has the shapes of a likely request.
  virtual std::vector<FusionGroup> fusion_groups(const Graph& graph,
                                                 const Facts& typical) const = 0;

  /// About what it keeps for `operation` beside the constants, such as a faster form of them.
  virtual std::int64_t derived_bytes(const Graph& /*graph*/, const Operation& /*operation*/,
                                     const Tuning& /*tuning*/) const {
    return 0;
  }

  /// Takes the graph by value so that it can free each weight once that is packed.
  virtual std::shared_ptr<const Program> compile(Graph graph, const std::vector<PortUse>& outputs,
                                                 const Tuning& tuning) const = 0;
};

/// The backends that a plan may use. The last one also gets the stage that passes on a model's
/// outputs which are its inputs or constants, since no operation makes those.
using Backends = std::vector<std::shared_ptr<const Backend>>;

}  // namespace stagewise
