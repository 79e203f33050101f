#include "libpipeline/generate/engine.hpp"

#include <algorithm>

#include "actors/request/meter.hpp"

namespace stagewise::generate {
namespace {

/// What a step's results have for one of its picks.
Token token_in(const Tensors& results, std::size_t pick, std::int64_t alternatives) {
  const std::size_t start = pick * (1 + most_alternatives);
  const auto ids = results.at(port::next_tokens).values<std::int64_t>().subspan(start);
  const auto logprobs = results.at(port::logprobs).values<float>().subspan(start);
  Token token{.id = static_cast<TokenId>(ids[0]), .logprob = logprobs[0]};
  for (std::int64_t place = 1; place <= alternatives && ids[place] != no_token; ++place) {
    token.alternatives.emplace_back(ids[place], logprobs[place]);
  }
  return token;
}

}  // namespace

Engine::Engine(StepPipeline& pipeline)
    : Actor(make_strand()), pipeline_(pipeline), batcher_(pipeline.pages(), pipeline.depth()) {
  publish_metrics();
}

Engine::~Engine() {
  for (const auto& [number, job] : jobs_) {
    job.outbox->fail(Error("the model has been closed", ErrorKind::Closed));
  }
}

std::shared_ptr<Outbox> Engine::start(Sequence sequence, Job job) {
  const SequenceNumber number = next_number_++;
  const auto cancel = [this, number, post = poster()] {
    post([this, number] {
      fail_job(number, Error("the generation was cancelled", ErrorKind::Cancelled));
    });
  };
  auto outbox = job.outbox = std::make_shared<Outbox>(
      Generation{.prompt_ids = sequence.tokens, .seed = sequence.draw.seed}, cancel);
  post([this, number, sequence = std::move(sequence), job = std::move(job)]() mutable {
    counts_.prompt_tokens += sequence.prompt_length;
    jobs_.emplace(number, std::move(job));
    batcher_.add(number, std::move(sequence));
  });
  return outbox;
}

void Engine::settle() {
  while (std::ssize(in_flight_) < pipeline_.depth()) {
    Step step = batcher_.next_step();
    if (step.tokens.empty()) {
      break;
    }
    const auto sent = std::make_shared<SentStep>(
        SentStep{std::move(step), counts_.rebuilds, pipeline_.replays()});
    pipeline_.submit(sent->step, [this, post = poster(), sent](Outcome ended) {
      post([this, sent, outcome = std::move(ended)]() mutable {
        sent->outcome = std::move(outcome);
        conclude_ended();
      });
    });
    in_flight_.push_back(sent);
    ++counts_.steps;
    counts_.computed_tokens += sent->step.tokens.size();
  }
  publish_metrics();
}

void Engine::on_fault(const std::string& fault) {
  while (!jobs_.empty()) {
    fail_job(jobs_.begin()->first, runtime_failure(fault).to_error());
  }
}

void Engine::conclude_ended() {
  while (!in_flight_.empty() && in_flight_.front()->outcome) {
    const std::shared_ptr<SentStep> sent = std::move(in_flight_.front());
    in_flight_.pop_front();
    conclude(*sent, *sent->outcome);
  }
}

void Engine::conclude(const SentStep& sent, const Outcome& outcome) {
  const Step& step = sent.step;
  if (const auto* const failure = std::get_if<Failure>(&outcome)) {
    for (const SequenceNumber member : step.members) {
      fail_job(member, failure->to_error());
    }
    return;
  }
  const auto& results = std::get<Tensors>(outcome);
  if (results.empty()) {
    recover(sent);
    return;
  }
  for (std::size_t pick = 0; pick < step.picks.size(); ++pick) {
    const Draw& draw = step.draws[pick];
    take(step.owners[pick], draw.position, token_in(results, pick, draw.alternatives));
  }
}

void Engine::recover(const SentStep& missed) {
  // Steps that were sent before the last rebuild tell nothing new of the cache.
  if (missed.rebuilds == counts_.rebuilds) {
    ++counts_.rebuilds;
    batcher_.forget_cache();
  }
  if (missed.replays == pipeline_.replays()) {
    return;  // The worker was lost before the step began.
  }
  for (const SequenceNumber member : missed.step.members) {
    if (const auto job = jobs_.find(member); job != jobs_.end()) {
      job->second.losses.insert(missed.rebuilds);
      if (std::ssize(job->second.losses) >= pipeline_.tries()) {
        const std::string cause = fmt::format(
            "a worker was lost in each of the sequence's {} tries at a token; it may be the cause",
            pipeline_.tries());
        fail_job(member, runtime_failure(cause).to_error());
      }
    }
  }
}

// A sequence that is sent again may get two answers for one position. They are the same.
void Engine::take(SequenceNumber number, std::int64_t position, Token token) {
  const auto found = batcher_.sequences().find(number);
  if (found == batcher_.sequences().end() || found->second.wanted != position) {
    return;
  }
  Sequence& sequence = found->second;
  ++sequence.wanted;
  jobs_.at(number).losses.clear();
  if (token.id == no_token) {
    fail_job(number, Error(fmt::format("the model's logits for position {} are not finite; if its "
                                       "cache is float16, try float32",
                                       position)));
  } else if (position < sequence.prompt_length) {
    jobs_.at(number).outbox->add_prompt_logprob(token.logprob);
  } else {
    add_token(number, sequence, std::move(token));
  }
}

void Engine::add_token(SequenceNumber number, Sequence& sequence, Token token) {
  Job& job = jobs_.at(number);
  const bool is_first = std::ssize(sequence.tokens) == sequence.prompt_length;
  const Clock::time_point now = Clock::now();
  add_time(is_first ? counts_.time_to_first_token : counts_.time_between_tokens,
           now - std::exchange(job.since, now));
  counts_.cached_tokens += is_first ? sequence.found.value_or(0) : 0;
  ++counts_.generated_tokens;

  sequence.tokens.push_back(token.id);
  const bool is_end = std::ranges::count(job.end_tokens, token.id) > 0;
  const bool is_last = is_end || std::ssize(sequence.tokens) >= job.longest;
  std::string text = is_end ? "" : job.decoder.push(token.id);
  token.text = job.stops.push(is_last ? text + job.decoder.finish() : text, is_last);
  const bool has_stopped = is_end || job.stops.has_stopped();
  const std::shared_ptr<Outbox> outbox = job.outbox;
  outbox->add(std::move(token));
  if (is_last || has_stopped) {
    const std::int64_t cached = sequence.found.value_or(0);
    remove(number);
    outbox->finish(has_stopped ? FinishReason::Stop : FinishReason::Length, cached);
  }
}

void Engine::fail_job(SequenceNumber number, const Error& error) {
  if (const auto found = jobs_.find(number); found != jobs_.end()) {
    const std::shared_ptr<Outbox> outbox = found->second.outbox;
    remove(number);
    outbox->fail(error);
  }
}

// Whoever sees a generation end then also sees that in the metrics.
void Engine::remove(SequenceNumber number) {
  batcher_.remove(number);
  jobs_.erase(number);
  publish_metrics();
}

void Engine::publish_metrics() {
  counts_.running = batcher_.running();
  counts_.waiting = jobs_.size() - counts_.running;
  counts_.preemptions = batcher_.preemptions();
  counts_.cache_bytes = pipeline_.pages() * pipeline_.page_bytes();
  counts_.cache_used_bytes = batcher_.table().used() * pipeline_.page_bytes();
  counts_.cache_kept_bytes = batcher_.table().kept() * pipeline_.page_bytes();
  counts_.cache_peak_bytes = std::max(counts_.cache_peak_bytes, counts_.cache_used_bytes);
  const std::lock_guard lock(mutex_);
  published_ = counts_;
}

GenerationMetrics Engine::metrics() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

}  // namespace stagewise::generate
