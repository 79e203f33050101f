#pragma once

#include <mutex>

#include "graph/onnx/reader.hpp"
#include "libpipeline/compile/cutting.hpp"
#include "libpipeline/compose/blueprint.hpp"
#include "libpipeline/compose/workload.hpp"

namespace stagewise {

namespace cluster {
class Cluster;
}

/// One model on its own.
///
/// Optional inputs are compiled in as constants, so they cost nothing. The first request that
/// overrides one has the model compiled a second time, with all of them as real inputs.
class LoadedModel : public Workload {
 public:
  /// It is cut to suit the workers, if there is one.
  LoadedModel(const std::filesystem::path& file, const Backends& backends, const Options& options,
              const Cutting& cutting, const cluster::Cluster* workers);

  std::unique_ptr<Workload> clone() const override;
  Blueprint outline() const override;
  Options savable(Options options) const override;

 private:
  /// What clones share.
  struct Overridable {
    Backends backends;
    CutOptions cuts;
    Tuning tuning;
    Tensors defaults;
    /// Empty for a model without optional inputs.
    Graph graph;
    std::mutex mutex;
    std::shared_ptr<const Topology> deployment;
  };

  std::shared_ptr<const Topology> route(Tensors& inputs) override;

  std::filesystem::path file_;
  ModelOptions options_;
  std::vector<std::string> unused_inputs_;
  std::shared_ptr<Overridable> overridable_;
};

/// `cutting` stands in place of what the options say of cuts and parts. Errors name the file.
Pipeline load_model(const std::filesystem::path& file, const Backends& backends,
                    const Options& options, const Cutting& cutting);

}  // namespace stagewise
