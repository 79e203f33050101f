#pragma once

#include <deque>

#include "libpipeline/serve/models/resources.hpp"

namespace stagewise::serve {

/// The page at `/`, with what each model has done in the last few seconds. Any thread may use it.
class StatusPage {
 public:
  /// A model's counts at one time.
  struct Sample {
    Clock::time_point time;
    Statistics requests;
    std::vector<StageMetrics> stages;
    std::uint64_t generated_tokens = 0;
  };

  /// Call it about once a second.
  void take_samples(const ModelStore& store);

  /// It waits for the coordinators of models that have workers.
  HttpResponse response(const Resources& resources) const;

 private:
  using History = std::map<std::weak_ptr<ServedModel>, std::deque<Sample>,
                           std::owner_less<std::weak_ptr<ServedModel>>>;

  /// The oldest that is kept, or an empty one from when the model was loaded.
  Sample earlier_sample(const std::shared_ptr<ServedModel>& model) const;

  mutable std::mutex mutex_;
  History history_;
};

}  // namespace stagewise::serve
