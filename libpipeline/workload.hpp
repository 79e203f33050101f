#pragma once

#include <mutex>

#include <stagewise/pipeline.hpp>

#include "actors/executor.hpp"
#include "libpipeline/signature.hpp"

namespace stagewise {

using ParameterGroups = std::map<std::string, ParameterGroup>;

/// What a pipeline runs: all of it but the executor. Any thread may use it.
class detail::Workload {
 public:
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  const Signature& signature() const { return signature_; }
  const ParameterGroups& parameters() const { return parameters_; }
  /// The one that new requests run on.
  std::shared_ptr<const Deployment> deployment() const;

  /// Never throws: a request that does not fit is marked as refused.
  Request make_request(Tensors inputs);

  /// Called only for one of `parameters()`.
  virtual void set_params(const std::string& /*group*/, const Tensors& /*weights*/) {}
  virtual std::unique_ptr<Workload> clone() const = 0;

 protected:
  Workload() = default;
  /// The copy shares the programs, and counts its own runs.
  Workload(const Workload& other);

  void deploy(std::shared_ptr<const Deployment> deployment);

  Signature signature_;
  ParameterGroups parameters_;

 private:
  /// The request for inputs that fit the signature.
  virtual Request route(Tensors inputs) { return {deployment(), std::move(inputs)}; }

  mutable std::mutex mutex_;
  std::shared_ptr<const Deployment> deployment_;
};
using detail::Workload;

}  // namespace stagewise
