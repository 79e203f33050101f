#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include <stagewise/module_options.hpp>
#include <stagewise/plan_info.hpp>

/// The models and functions that pipelines are composed of.
namespace stagewise {

class Builder;

namespace detail {
class Definition;
struct ModuleAccess;
struct Recipe;
}  // namespace detail

/// Maps a tensor for each declared input to one for each declared output. It must not write to its
/// inputs, nor to a tensor once it has returned it. Whatever it throws fails that request alone.
///
/// Returning `Tensor()` for an output skips the modules that read it, and those after them.
using Function = std::function<Tensors(const Tensors&)>;

/// Likewise, but it returns the outputs of any number of items, or of none.
using FanOutFunction = std::function<std::vector<Tensors>(const Tensors&)>;

/// What a function may know of the call that this thread is in.
struct CallInfo {
  /// The number of the request's stream, which is new after each reset. It is 0 outside any stream,
  /// and for a batch of several.
  std::uint64_t stream = 0;
  /// Nobody waits for the result any more, so a long call may give up by throwing.
  bool is_stopped = false;
};
CallInfo current_call();

/// A model written in code.
struct OperatorGraph {
  std::vector<TensorInfo> inputs;
  Tensors weights = {};
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  int opset = 21;
};

/// The settings of a built-in or a library's module, as text. Commas part the numbers of a list.
using Settings = std::map<std::string, std::string>;

/// A part of a pipeline, with named input and output ports. It is a cheap handle, and may be added
/// to any number of builders. Each way of making one throws an `Error` for what is wrong with it.
class Module {
 public:
  static Module model(const std::filesystem::path& onnx_file, const ModelOptions& options = {});
  static Module operators(const OperatorGraph& graph, const ModelOptions& options = {});
  static Module function(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                         Function function, const FunctionOptions& options = {});
  /// The modules that read its outputs run once for each item, up to a gather. They may also read
  /// values from outside the fan-out, which all items share.
  static Module fan_out(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
                        FanOutFunction function, const FunctionOptions& options = {});
  /// Ends the innermost fan-out. Each port describes one item's tensor, and the output of that name
  /// stacks them in order along a new first axis. An item that skips any port is left out of all.
  static Module gather(const std::vector<TensorInfo>& ports);
  /// Its ports are the builder's global inputs and outputs, as they are now.
  static Module pipeline(const Builder& builder);
  static Module pipeline(const std::filesystem::path& yaml_file);
  /// One of those in docs/pipeline-files.md, such as "nms".
  static Module builtin(const std::string& name, const Settings& settings = {});
  /// One that a shared library offers, as <stagewise/library.hpp> describes. This runs its code.
  static Module library(const std::filesystem::path& file, const std::string& name,
                        const Settings& settings = {});

  /// The same function or fan-out, with these options in place of its own.
  Module with(const FunctionOptions& options) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

 private:
  friend struct detail::ModuleAccess;

  Module() = default;

  std::shared_ptr<const detail::Definition> definition_;
  std::shared_ptr<const detail::Recipe> recipe_;
};

}  // namespace stagewise
