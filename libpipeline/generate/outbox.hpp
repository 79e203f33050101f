#pragma once

#include <condition_variable>

#include <stagewise/generation.hpp>

namespace stagewise {

/// What one generation has given so far, between the engine that writes and the `TokenStream` that
/// reads. Any thread may call it.
class detail::Outbox {
 public:
  /// `start` has what is known before the first token.
  Outbox(Generation start, std::function<void()> ask_to_cancel)
      : cancel(std::move(ask_to_cancel)), generation_(std::move(start)) {}

  void add(Token token);
  void add_prompt_logprob(float logprob);
  /// Each ends the generation. A failure after its end is ignored.
  void finish(FinishReason reason, std::int64_t cached_tokens);
  void fail(const Error& error);

  // As in `TokenStream`.
  std::optional<Token> next();
  Generation result();
  void when_ready(std::function<void()> callback);
  const std::function<void()> cancel;

 private:
  bool is_ready() const { return has_ended_ || read_ < generation_.tokens.size(); }
  void wake_readers();

  std::mutex mutex_;
  std::condition_variable ready_;
  std::condition_variable ended_;
  Generation generation_;
  std::size_t read_ = 0;
  bool has_ended_ = false;
  std::optional<Error> error_;
  std::vector<std::function<void()>> callbacks_;
};
using detail::Outbox;

}  // namespace stagewise
