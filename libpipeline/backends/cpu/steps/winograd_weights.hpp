#pragma once

#include <map>
#include <mutex>

#include "libpipeline/backends/cpu/steps/winograd_plan.hpp"

namespace stagewise::cpu {

/// The weights of a convolution that runs by Winograd's algorithm for some shapes.
class WinogradWeights {
 public:
  /// The panels of each point and block, one after another.
  struct Transformed {
    Tensor panels;
    Pairings pairings;
  };

  /// `packed` has the direct algorithm's float32 weights, and must stay as it is.
  WinogradWeights(const Filters& filters, Tensor packed);

  const Filters& filters() const { return filters_; }
  const float* direct() const { return packed_.values<float>().data(); }
  /// For the filters of all groups.
  const std::vector<float>& bias() const { return bias_; }

  /// Transforms the weights for the plan's form, unless it has already. Any thread may call it.
  const Transformed& prepare(const WinogradPlan& plan) const;

 private:
  std::vector<float> merged(const WinogradPlan& plan, std::int64_t block) const;
  Tensor transform(const WinogradPlan& plan) const;

  Filters filters_;
  Tensor packed_;
  std::vector<float> bias_;
  mutable std::mutex mutex_;
  /// By the number of points.
  mutable std::map<std::int64_t, Transformed> transformed_;
};

}  // namespace stagewise::cpu
