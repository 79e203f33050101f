#include "libpipeline/generate/outbox.hpp"

#include "actors/threads/thread_pool.hpp"

namespace stagewise {

void Outbox::add(Token token) {
  const std::lock_guard lock(mutex_);
  generation_.text += token.text;
  generation_.tokens.push_back(std::move(token));
  wake_readers();
}

void Outbox::add_prompt_logprob(float logprob) {
  const std::lock_guard lock(mutex_);
  generation_.prompt_logprobs.push_back(logprob);
}

void Outbox::finish(FinishReason reason, std::int64_t cached_tokens) {
  const std::lock_guard lock(mutex_);
  generation_.finish_reason = reason;
  generation_.cached_tokens = cached_tokens;
  has_ended_ = true;
  wake_readers();
}

void Outbox::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_ended_, true)) {
    error_ = error;
    wake_readers();
  }
}

void Outbox::wake_readers() {
  ready_.notify_all();
  if (has_ended_) {
    ended_.notify_all();
  }
  for (std::function<void()>& callback : std::exchange(callbacks_, {})) {
    ThreadPool::for_calls().post(std::move(callback));
  }
}

std::optional<Token> Outbox::next() {
  std::unique_lock lock(mutex_);
  ready_.wait(lock, [this] { return is_ready(); });
  if (read_ < generation_.tokens.size()) {
    return generation_.tokens[read_++];
  }
  if (error_) {
    throw Error(*error_);
  }
  return std::nullopt;
}

Generation Outbox::result() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return has_ended_; });
  if (error_) {
    throw Error(*error_);
  }
  return generation_;
}

void Outbox::when_ready(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  callbacks_.push_back(std::move(callback));
  if (is_ready()) {
    wake_readers();
  }
}

}  // namespace stagewise
