#pragma once

#include <mutex>

#include "actors/executor.hpp"
#include "graph/onnx/reader.hpp"
#include "libpipeline/signature.hpp"

namespace stagewise {

/// A model, planned and compiled, that turns a caller's tensors into a request for an executor.
///
/// Optional inputs are compiled in as constants, so they cost nothing. The first request that
/// overrides one has the model compiled a second time, with all of them as real inputs.
class LoadedModel {
 public:
  LoadedModel(Model model, std::shared_ptr<const Backend> backend, CutOptions cuts);

  const Signature& signature() const { return signature_; }
  const Deployment& deployment() const { return *with_defaults_; }

  /// Never throws: a request that does not fit is marked as refused.
  Request make_request(Tensors inputs);

 private:
  std::shared_ptr<const Deployment> deploy(Graph simplified) const;
  Request make_overriding_request(Tensors inputs);

  std::shared_ptr<const Backend> backend_;
  CutOptions cuts_;
  Signature signature_;
  std::shared_ptr<const Deployment> with_defaults_;

  Tensors defaults_;
  /// Empty for a model without optional inputs.
  Graph overridable_graph_;
  std::mutex mutex_;
  std::shared_ptr<const Deployment> overridable_;
};

}  // namespace stagewise
