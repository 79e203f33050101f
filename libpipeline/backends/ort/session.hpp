#pragma once

#include <stagewise/precision.hpp>

#include "graph/ir/graph.hpp"
#include "libpipeline/backends/ort/runtime.hpp"

/// One session of ONNX Runtime, in our types.
namespace stagewise::ort {

/// What the backend's name says of every session.
class SessionSettings {
 public:
  explicit SessionSettings(std::map<std::string, std::string> settings);

  const std::string& provider() const { return provider_; }
  int threads() const { return threads_; }

  /// Throws for a provider that the library lacks, or options that this refuses.
  Owned<OrtSessionOptions> options(bool optimises, Precision precision = Precision::Float32) const;

 private:
  void add_provider(OrtSessionOptions* options, Precision precision) const;

  std::string provider_;
  int threads_ = 1;
  std::map<std::string, std::string> provider_options_;
};

class Session {
 public:
  /// Weights that no ONNX file could hold pass through a temporary folder.
  Session(const Graph& graph, const OrtSessionOptions& options);

  /// Throws for one that is no tensor of a type that we have.
  Fact output(std::size_t port) const;

  /// The inputs must be row-major, and are read where they lie. An output is made in its entry of
  /// `outputs` if that is a tensor, and otherwise in memory of the library's, which is not copied.
  void run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
           const OrtRunOptions* options) const;

 private:
  Owned<OrtSession> session_;
  Owned<OrtMemoryInfo> host_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace stagewise::ort
