#pragma once

#include "actors/runtime/actor.hpp"
#include "libpipeline/generate/batcher.hpp"
#include "libpipeline/generate/outbox.hpp"
#include "libpipeline/generate/step_pipeline.hpp"
#include "libpipeline/generate/stop_strings.hpp"
#include "libpipeline/text/tokenizer/stream_decoder.hpp"

namespace stagewise::generate {

/// A sequence, with what turns its tokens into text and says where that ends.
struct Job {
  text::StreamDecoder decoder;
  StopStrings stops;
  std::vector<TokenId> end_tokens;
  /// With the prompt.
  std::int64_t longest = 0;
  std::shared_ptr<Outbox> outbox;
  /// When it arrived, or gave its last token.
  Clock::time_point since = Clock::now();
  /// For each worker that has been lost under it since then, the count of rebuilds before that.
  std::set<std::uint64_t> losses;
};

/// The actor that runs the loop of generation. It keeps steps in flight through the pipeline, as
/// ordinary requests, and hands their tokens to the sequences.
///
/// The pipeline replays a step whose worker is lost. A stage that has moved then lacks its pages
/// and skips the step, and the engine sends every sequence's tokens again.
class Engine : public Actor {
 public:
  /// The pipeline must outlive it.
  explicit Engine(StepPipeline& pipeline);
  ~Engine() override;

  // Any thread may call these.

  /// Gives the job its outbox.
  std::shared_ptr<Outbox> start(Sequence sequence, Job job);
  GenerationMetrics metrics() const;

 private:
  /// With two counts as they were when it was sent.
  struct SentStep {
    Step step;
    std::uint64_t rebuilds;
    std::uint64_t replays;
    /// From its end until the steps before it have ended.
    std::optional<Outcome> outcome;
  };

  void receive(Delivery&& /*delivery*/) override {}
  void settle() override;
  void on_fault(const std::string& fault) override;

  /// Takes the steps' results in order, though those of different priorities may not come so.
  void conclude_ended();
  void conclude(const SentStep& sent, const Outcome& outcome);
  void recover(const SentStep& missed);
  void take(SequenceNumber number, std::int64_t position, Token token);
  void add_token(SequenceNumber number, Sequence& sequence, Token token);
  void fail_job(SequenceNumber number, const Error& error);
  void remove(SequenceNumber number);
  void publish_metrics();

  StepPipeline& pipeline_;
  std::atomic<SequenceNumber> next_number_ = 0;
  Batcher batcher_;
  std::map<SequenceNumber, Job> jobs_;
  /// Oldest first.
  std::deque<std::shared_ptr<SentStep>> in_flight_;
  GenerationMetrics counts_;
  mutable std::mutex mutex_;
  /// A copy of `counts_` for other threads.
  GenerationMetrics published_;
};

}  // namespace stagewise::generate
