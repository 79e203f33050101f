#pragma once

#include <stagewise/module.hpp>
#include <stagewise/pipeline.hpp>

#include "libpipeline/compose/stage_source.hpp"

/// The kinds of module, behind the one interface that lowering uses.
namespace stagewise {

/// The port at `count_port` of a fan-out and of a gather, which users do not see. The ports
/// that carry values into a fan-out start with it.
inline constexpr std::string_view count_name = "#";

enum class Purpose : std::uint8_t {
  Here,
  /// Models are evaluated plainly and uncut, as the measure of the tuned ones.
  Plain,
  /// Backends are not started, since only the workers may have their devices.
  Workers,
};

/// What a composition needs of one of its modules.
struct Demand {
  /// The outputs that are read, and how.
  std::map<std::string, PortUse> outputs;
  /// The inputs that are connected: all required ones, and perhaps optional ones.
  std::vector<std::string> inputs;
  /// Replacements for some of its `weights()`.
  Tensors weights;
  Purpose purpose = Purpose::Here;
  Tuning tuning;
  /// The pipeline's, as far as they concern it.
  Preferences preferences;
  ResultReaders readers;
  /// The pipeline's, for a module that runs a pipeline of its own; or null.
  std::shared_ptr<const Options> options;
};

/// What is behind a `Module`. It is immutable.
class detail::Definition {
 public:
  explicit Definition(Signature signature, Role role = Role::Compute)
      : signature_(std::move(signature)), role_(role) {}
  virtual ~Definition() = default;

  const Signature& signature() const { return signature_; }
  Role role() const { return role_; }

  /// The constants that a parameter group may name.
  virtual std::vector<TensorInfo> weights() const { return {}; }

  virtual bool is_model() const { return false; }

  /// Whether some stage of it sees each stream in order.
  virtual bool keeps_order() const { return false; }

  /// Null but for functions and fan-outs, which alone have `with` and `named`.
  virtual const FunctionOptions* function_options() const { return nullptr; }
  virtual std::shared_ptr<const Definition> with(const FunctionOptions& /*options*/) const {
    return nullptr;
  }

  virtual std::shared_ptr<const Definition> named(const FunctionName& /*name*/) const {
    return nullptr;
  }
  virtual std::optional<FunctionName> name() const { return std::nullopt; }

  virtual LoweredModule lower(const Demand& demand) const = 0;

 private:
  Signature signature_;
  Role role_;
};
using detail::Definition;

struct Model;

/// The functions that stand in for a model's nodes, as `replace_nodes` numbers them.
using StandIns = std::vector<std::shared_ptr<const Definition>>;

std::shared_ptr<const Definition> define_model(Model model, const ModelOptions& options,
                                               CutOptions cuts, const StandIns& stand_ins);

/// Chooses the cuts for a simplified graph.
using ChooseCuts = std::function<CutOptions(const Graph&)>;

/// A model that is a whole pipeline, on exactly those backends. To save time and memory it is for
/// one composition only: the first lowering takes the graph that was simplified for the signature,
/// and the weights are kept beyond that only if there are optional inputs.
std::shared_ptr<const Definition> define_lone_model(Model model, const Backends& backends,
                                                    const ChooseCuts& choose_cuts);

std::shared_ptr<const Definition> define_function(Signature signature, Function function,
                                                  const FunctionOptions& options);

std::shared_ptr<const Definition> define_fan_out(Signature signature, FanOutFunction function,
                                                 const FunctionOptions& options);

std::shared_ptr<const Definition> define_gather(const std::vector<TensorInfo>& ports);

/// The model that an operator graph stands for.
Model to_model(const OperatorGraph& written);

}  // namespace stagewise
