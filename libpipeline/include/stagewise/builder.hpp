#pragma once

#include <stagewise/module.hpp>
#include <stagewise/pipeline.hpp>

/// Composing modules into a pipeline.
namespace stagewise {

namespace detail {
struct Blueprint;
}

/// Composes modules into a pipeline. The calls may come in any order, and `build` checks them.
///
/// A port is written "module.port". A source is an output port, or a global input's name.
class Builder {
 public:
  Builder();
  Builder(const Builder& other);
  Builder& operator=(const Builder& other);
  ~Builder();

  /// The name must not contain a dot.
  Builder& add(std::string name, const Module& module);

  /// A global input that feeds `ports`. Its type and shape are those that all of them accept, and
  /// that `input` states, if it does.
  Builder& input(std::string name, const std::vector<std::string>& ports = {});
  Builder& input(TensorInfo input, const std::vector<std::string>& ports = {});

  /// Feeds an input port from a source, or from a global output.
  Builder& connect(std::string source, std::string port);

  Builder& output(std::string name, std::string source);

  /// Feeds `port` with what `source` gave in the last request of the same `Stream` that succeeded
  /// and did not skip it, and at first with `initial`.
  Builder& state(std::string source, std::string port, const Tensor& initial);

  /// Names the weights of a model or an operator graph for `Pipeline::set_params`: those listed, or
  /// else all. The groups of a nested pipeline are called "module/group".
  Builder& parameters(std::string group, std::string module, std::vector<std::string> weights = {});

  /// Throws one `Error` that lists every mistake. Stages and cuts are chosen for each module, so
  /// `options` must leave them alone.
  Pipeline build(const Options& options = {}) const;

 private:
  friend class Module;

  std::unique_ptr<detail::Blueprint> blueprint_;
};

}  // namespace stagewise
