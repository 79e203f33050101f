#pragma once

#include <mutex>

#include <stagewise/pipeline.hpp>

#include "actors/admission/admission.hpp"
#include "libpipeline/core/signature.hpp"

namespace stagewise {

namespace detail {
struct Blueprint;
}

using ParameterGroups = std::map<std::string, ParameterGroup>;

/// What a pipeline runs: all of it but the executor. Any thread may use it.
class Workload {
 public:
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  const Signature& signature() const { return signature_; }
  const ParameterGroups& parameters() const { return parameters_; }
  /// The one that new requests run on.
  std::shared_ptr<const Topology> deployment() const;

  /// It takes the outputs, their buffers and whether there is a stream from `asked`. A request that
  /// does not fit is marked as wrong, and nothing is thrown.
  Submission make_request(Tensors inputs, const RequestOptions& asked);

  /// Sees a deployment before any request does, and throws to refuse it.
  using Prepare = std::function<void(const std::shared_ptr<const Topology>&)>;

  /// Called only for one of `parameters()`.
  virtual void set_params(const std::string& /*group*/, const Tensors& /*weights*/,
                          const Prepare& /*prepare*/) {}
  virtual std::unique_ptr<Workload> clone() const = 0;
  /// What it takes to build it again as it is now. The modules have recipes, and no definitions.
  virtual detail::Blueprint outline() const = 0;
  /// The options less those that the outline holds.
  virtual Options savable(Options options) const { return options; }

 protected:
  Workload() = default;
  /// The copy shares the programs, and counts its own runs.
  Workload(const Workload& other);

  void deploy(std::shared_ptr<const Topology> deployment);

  Signature signature_;
  ParameterGroups parameters_;

 private:
  /// What inputs that fit the signature run on. It may add to them.
  virtual std::shared_ptr<const Topology> route(Tensors& /*inputs*/) { return deployment(); }

  mutable std::mutex mutex_;
  std::shared_ptr<const Topology> deployment_;
};

}  // namespace stagewise
