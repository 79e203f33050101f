#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <variant>

#include <stagewise/plan_info.hpp>

namespace stagewise {

class Builder;

namespace detail {
class Definition;
}

/// Maps a tensor for each declared input to one for each declared output. It must not write to its
/// inputs, nor to a tensor once it has returned it. Whatever it throws fails that request alone.
///
/// Returning `Tensor()` for an output skips the modules that read it, and those after them.
using Function = std::function<Tensors(const Tensors&)>;

/// Likewise, but it returns the outputs of any number of items, or of none.
using FanOutFunction = std::function<std::vector<Tensors>(const Tensors&)>;

struct FunctionOptions {
  /// How many calls may be under way at once, in all pipelines together; 0 for any number.
  int concurrency = 1;
};

/// How a model is cut further; as in `Options`.
struct ModelOptions {
  int stages = 0;
  std::vector<std::string> cuts = {};
};

/// One standard ONNX operator, applied to tensors by name. An empty name leaves an input out.
struct Node {
  using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                 std::vector<float>, Tensor>;

  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes = {};
};

/// A model written in code.
struct OperatorGraph {
  std::vector<TensorInfo> inputs;
  Tensors weights = {};
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  int opset = 21;
};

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

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

 private:
  friend class Builder;

  explicit Module(std::shared_ptr<const detail::Definition> definition);

  std::shared_ptr<const detail::Definition> definition_;
};

}  // namespace stagewise
