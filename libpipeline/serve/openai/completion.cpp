#include "libpipeline/serve/openai/completion.hpp"

#include "libpipeline/generate/generator.hpp"
#include "libpipeline/serve/openai/logprobs.hpp"

namespace stagewise::serve::openai {
namespace {

/// The generations of one request. They call it on any threads, and so keep it alive.
class Completion : public std::enable_shared_from_this<Completion> {
 public:
  Completion(Request request, std::unique_ptr<Job> job, CompletionPlan plan)
      : request_(std::move(request)), job_(std::move(job)), plan_(std::move(plan)) {}

  void start() {
    start_choices();
    on_hang_up_.emplace(request_.exchange->hang_up(), [this] { cancel(); });
    const std::lock_guard lock(mutex_);
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      if (plan_.is_streamed && (plan_.is_chat || !plan_.echoes.empty())) {
        Json opening = choice_json(index, echo_of(index), {}, Json());
        if (plan_.is_chat) {
          opening["delta"]["role"] = "assistant";
        }
        request_.exchange->send_events(event_of(Json::array({opening})), false);
      }
      await(index);
    }
  }

 private:
  struct Choice {
    std::shared_ptr<Outbox> tokens;
    /// For `text_logprobs`.
    std::size_t offset = 0;
    /// Its entry in a response that is not streamed, once it has ended.
    Json whole = {};
  };

  void start_choices() try {
    for (const std::vector<std::int32_t>& prompt : plan_.prompts) {
      GenerateOptions options = plan_.options;
      for (std::int64_t choice = 0; choice < plan_.choices_a_prompt; ++choice) {
        choices_.push_back({request_.model->generator().start(prompt, options)});
        // One seed would make all choices of a prompt the same.
        options.seed = options.seed ? std::optional(*options.seed + 1) : std::nullopt;
      }
      prompt_tokens_ += prompt.size();
    }
  } catch (...) {
    cancel();
    throw;
  }

  void cancel() const {
    for (const Choice& choice : choices_) {
      choice.tokens->cancel();
    }
  }

  void await(std::size_t index) {
    choices_[index].tokens->when_ready([self = shared_from_this(), index] { self->take(index); });
  }

  void take(std::size_t index) try {
    const std::lock_guard lock(mutex_);
    const std::optional<Token> token = choices_[index].tokens->next();
    if (!token) {
      finish(index, choices_[index].tokens->result());
      return;
    }
    if (plan_.is_streamed && (!token->text.empty() || plan_.options.logprobs)) {
      const Json choice = choice_json(index, token->text, {&*token, 1}, Json());
      request_.exchange->send_events(event_of(Json::array({choice})), false);
    }
    await(index);
  } catch (...) {
    // The first failure is the one that counts, since both of these ignore a second call.
    const Refusal refusal = current_refusal();
    job_->end(refusal.status());
    request_.exchange->refuse(refusal);
    cancel();
  }

  void finish(std::size_t index, const Generation& generation) {
    const Json reason = generation.finish_reason == FinishReason::Stop ? "stop" : "length";
    completion_tokens_ += generation.tokens.size();
    cached_tokens_ += index % plan_.choices_a_prompt == 0 ? generation.cached_tokens : 0;
    const bool is_last = ++finished_ == choices_.size();
    if (is_last) {
      job_->end(Status::Ok, choices_.size());
    }
    if (plan_.is_streamed) {
      std::string events = event_of(Json::array({choice_json(index, "", {}, reason)}));
      events += is_last && plan_.streams_usage ? event_of(Json::array(), usage()) : "";
      request_.exchange->send_events(events + (is_last ? "data: [DONE]\n\n" : ""), is_last);
      return;
    }
    choices_[index].whole =
        choice_json(index, echo_of(index) + generation.text, generation.tokens, reason);
    if (is_last) {
      request_.exchange->respond(
          {.body = io::to_text(response_of(mapped(choices_, &Choice::whole), usage()))});
    }
  }

  std::string echo_of(std::size_t index) const {
    return plan_.echoes.empty() ? "" : plan_.echoes[index / plan_.choices_a_prompt];
  }

  Json choice_json(std::size_t index, const std::string& text, std::span<const Token> tokens,
                   const Json& finish_reason) {
    Json choice{{"index", index}};
    if (!plan_.is_chat) {
      choice["text"] = text;
    } else if (!plan_.is_streamed) {
      choice["message"] = {{"role", "assistant"}, {"content", text}};
    } else {
      choice["delta"] = finish_reason.is_null() ? Json{{"content", text}} : Json::object();
    }
    const text::Tokenizer& tokenizer = *request_.model->generator().files.tokenizer;
    choice["logprobs"] = !plan_.options.logprobs || tokens.empty() ? Json()
                         : plan_.is_chat ? chat_logprobs(tokenizer, tokens)
                                         : text_logprobs(tokenizer, tokens, choices_[index].offset);
    choice["finish_reason"] = finish_reason;
    return choice;
  }

  Json usage() const {
    return {{"prompt_tokens", prompt_tokens_},
            {"completion_tokens", completion_tokens_},
            {"total_tokens", prompt_tokens_ + completion_tokens_},
            {"prompt_tokens_details", {{"cached_tokens", cached_tokens_}}}};
  }

  Json response_of(Json choices, Json counts) const {
    Json response = request_.heading(!plan_.is_chat      ? "text_completion"
                                     : plan_.is_streamed ? "chat.completion.chunk"
                                                         : "chat.completion");
    response["id"] = id_;
    response["created"] = created_;
    response["choices"] = std::move(choices);
    if (!plan_.is_streamed || plan_.streams_usage) {
      response["usage"] = std::move(counts);
    }
    return response;
  }

  std::string event_of(Json choices, Json counts = {}) const {
    return "data: " + io::to_text(response_of(std::move(choices), std::move(counts))) + "\n\n";
  }

  Request request_;
  std::unique_ptr<Job> job_;
  CompletionPlan plan_;
  /// Not the request's id, which a client may give to several.
  std::string id_ = (plan_.is_chat ? "chatcmpl-" : "cmpl-") + request_id_for({});
  std::int64_t created_ = unix_seconds(std::chrono::system_clock::now());

  std::mutex mutex_;
  std::vector<Choice> choices_;
  std::size_t finished_ = 0;
  std::size_t prompt_tokens_ = 0;
  std::size_t completion_tokens_ = 0;
  std::int64_t cached_tokens_ = 0;
  std::optional<std::stop_callback<std::function<void()>>> on_hang_up_;
};

}  // namespace

void start_completion(Request request, std::unique_ptr<Job> job, CompletionPlan plan) {
  std::make_shared<Completion>(std::move(request), std::move(job), std::move(plan))->start();
}

}  // namespace stagewise::serve::openai
