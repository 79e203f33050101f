#pragma once

#include <stagewise/generation.hpp>

#include "libpipeline/api/pipeline_state.hpp"
#include "libpipeline/generate/batcher.hpp"
#include "libpipeline/generate/step_graph.hpp"

namespace stagewise::generate {

/// A decoder as an ordinary pipeline, whose requests are steps.
class StepPipeline {
 public:
  /// `language.context` must be set. Errors name the file.
  StepPipeline(const std::filesystem::path& file, const LanguageOptions& language, Options options);
  ~StepPipeline() { stopper_.request_stop(); }

  /// Returns at once. `receiver` gets no tensors if a stage lacked a page.
  void submit(const Step& step, Receiver receiver);

  Pipeline& pipeline() { return pipeline_.value(); }
  std::int64_t vocabulary() const { return vocabulary_; }
  /// The cache's size, and that of a page over all layers.
  std::int64_t pages() const { return pages_; }
  std::int64_t page_bytes() const { return page_bytes_; }
  /// How many steps keep all hosts busy.
  std::int64_t depth() const { return depth_; }
  int tries() const { return state_->given.failover.tries; }
  /// How often a step has been started again, after a worker's loss or fault.
  std::uint64_t replays() const;

 private:
  void size_cache(const LanguageOptions& language, std::int64_t memory);

  std::shared_ptr<PipelineState> state_;
  std::optional<Pipeline> pipeline_;
  std::stop_source stopper_;
  std::int64_t vocabulary_ = 0;
  std::int64_t pages_ = 0;
  std::int64_t page_bytes_ = 0;
  std::int64_t depth_ = 1;
};

}  // namespace stagewise::generate
