// Reading requests for completions.

#include <algorithm>

#include "graph/ops/next_token.hpp"
#include "libpipeline/generate/generator.hpp"
#include "libpipeline/serve/openai/completion.hpp"

namespace stagewise::serve::openai {
namespace {

std::vector<std::string> stops_in(Fields& fields) {
  const Json* const given = fields.find("stop");
  const Json list = given == nullptr ? Json::array() : given->is_array() ? *given : Json{*given};
  std::vector<std::string> stops;
  for (const Json& stop : list) {
    if (!stop.is_string()) {
      fields.refuse("stop", "must be a string or a list of strings");
    }
    if (!stop.get_ref<const std::string&>().empty()) {
      stops.push_back(stop);
    }
  }
  return stops;
}

/// The fields that chats and texts share. The defaults are OpenAI's.
CompletionPlan read_plan(Fields& fields, int priority) {
  CompletionPlan plan{.choices_a_prompt = fields.integer("n", 1, most_choices).value_or(1),
                      .is_streamed = fields.flag("stream").value_or(false)};
  Fields streaming = fields.object("stream_options");
  plan.streams_usage = streaming.flag("include_usage").value_or(false);
  fields.allow_only("logit_bias", {Json::object()});
  plan.options = {.max_tokens = fields.integer("max_tokens", 1).value_or(0),
                  .temperature = fields.number("temperature", 0, 2).value_or(1),
                  .top_k = std::max<std::int64_t>(fields.integer("top_k", -1).value_or(0), 0),
                  .top_p = fields.number("top_p", 0, 1).value_or(1),
                  .min_p = fields.number("min_p", 0, 1).value_or(0),
                  .repetition_penalty = fields.number("repetition_penalty", 0.01, 100).value_or(1),
                  .presence_penalty = fields.number("presence_penalty", -2, 2).value_or(0),
                  .frequency_penalty = fields.number("frequency_penalty", -2, 2).value_or(0),
                  .seed = fields.integer("seed", INT64_MIN),
                  .stop = stops_in(fields),
                  .ignore_eos = fields.flag("ignore_eos").value_or(false),
                  .priority = priority};
  check(plan.options);
  return plan;
}

/// A string, or a list of parts that are all text.
std::string content_of(Fields& message) {
  const Json* const content = message.find("content");
  if (content == nullptr || !content->is_array()) {
    return message.required_text("content");
  }
  std::vector<std::string> texts;
  for (Fields& part : message.objects("content")) {
    part.required("type");
    part.allow_only("type", {"text"});
    texts.push_back(part.required_text("text"));
  }
  return joined(texts, "\n");
}

Json read_message(Fields& message) {
  message.allow_only("role", {"system", "developer", "user", "assistant"});
  message.allow_only("tool_calls", {Json::array()});
  const std::string role = message.required_text("role");
  // OpenAI has renamed the system's role, and the models' templates know the older name.
  Json json{{"role", role == "developer" ? "system" : role}, {"content", content_of(message)}};
  for (const char* const key : {"name", "reasoning_content"}) {
    if (const std::optional<std::string> text = message.text(key)) {
      json[key] = *text;
    }
  }
  // Clients send an earlier response's message back as it came.
  message.ignore({"annotations", "refusal"});
  message.refuse_others();
  return json;
}

void refuse_what_chats_lack(Fields& fields) {
  fields.allow_only("tools", {Json::array()});
  fields.allow_only("functions", {Json::array()});
  fields.allow_only("tool_choice", {"none", "auto"});
  fields.allow_only("function_call", {"none", "auto"});
  fields.allow_only("response_format", {{{"type", "text"}}});
  fields.allow_only("modalities", {Json::array({"text"})});
  fields.ignore({"metadata", "parallel_tool_calls", "prediction", "prompt_cache_key",
                 "prompt_cache_retention", "safety_identifier", "store"});
  fields.refuse_others();
}

/// A string, a list of token ids, or a list of either.
std::vector<Prompt> prompts_in(Fields& fields) {
  const auto is_id = [](const Json& id) {
    return id.is_number_integer() && id.get<std::int64_t>() >= 0 &&
           id.get<std::int64_t>() <= INT32_MAX;
  };
  const auto is_ids = [&](const Json& ids) {
    return ids.is_array() && std::all_of(ids.begin(), ids.end(), is_id);
  };
  const auto prompt_of = [&](const Json& one) -> Prompt {
    if (!one.is_string() && !is_ids(one)) {
      fields.refuse("prompt", "must be a string, a list of token ids, or a list of either");
    }
    return one.is_string() ? Prompt(one.get<std::string>()) : one.get<std::vector<std::int32_t>>();
  };
  const Json& given = fields.required("prompt");
  return given.is_array() && !is_ids(given) ? mapped(given, prompt_of)
                                            : std::vector{prompt_of(given)};
}

std::unique_ptr<Job> job_for(const Request& request, std::size_t choices) {
  return std::make_unique<Job>(request.model, request.exchange->head().arrived, request.priority,
                               choices);
}

}  // namespace

void complete_chat(Request request, Fields& fields) {
  CompletionPlan plan = read_plan(fields, request.priority);
  plan.is_chat = true;
  GenerateOptions& options = plan.options;
  options.max_tokens = fields.integer("max_completion_tokens", 1).value_or(options.max_tokens);
  const std::int64_t alternatives =
      fields.integer("top_logprobs", 0, most_alternatives).value_or(0);
  if (fields.flag("logprobs").value_or(false)) {
    options.logprobs = alternatives;
  } else if (alternatives > 0) {
    fields.refuse("top_logprobs", "needs logprobs to be true");
  }
  const Json messages = mapped(fields.objects("messages"), read_message);
  if (messages.empty()) {
    fields.refuse("messages", "must be a list of at least one message");
  }
  fields.object("chat_template_kwargs").allow_only("tools", {});
  const Json* const given = fields.find("chat_template_kwargs");
  Json variables = given != nullptr ? *given : Json::object();
  variables.emplace("add_generation_prompt", true);
  refuse_what_chats_lack(fields);

  std::unique_ptr<Job> job = job_for(request, plan.choices_a_prompt);
  const Generator& generator = request.model->generator();
  generator.check_prompt_size(std::ssize(io::to_text(messages)) +
                              std::ssize(io::to_text(variables)));
  plan.prompts = {generator.encode_chat(messages, variables)};
  start_completion(std::move(request), std::move(job), std::move(plan));
}

void complete_text(Request request, Fields& fields) {
  constexpr std::int64_t usual_max_tokens = 16;
  CompletionPlan plan = read_plan(fields, request.priority);
  GenerateOptions& options = plan.options;
  options.max_tokens = options.max_tokens > 0 ? options.max_tokens : usual_max_tokens;
  options.logprobs = fields.integer("logprobs", 0, most_alternatives);
  const bool echoes = fields.flag("echo").value_or(false);
  if (echoes && options.logprobs) {
    fields.refuse("echo", "is supported by this server only without logprobs");
  }
  const std::vector<Prompt> prompts = prompts_in(fields);
  const std::int64_t choices = std::ssize(prompts) * plan.choices_a_prompt;
  if (choices > most_choices) {
    fields.refuse("prompt",
                  fmt::format("asks for {} choices, but the limit is {}", choices, most_choices));
  }
  fields.allow_only("best_of", {1, plan.choices_a_prompt});
  fields.allow_only("suffix", {""});
  fields.refuse_others();

  std::unique_ptr<Job> job = job_for(request, choices);
  const Generator& generator = request.model->generator();
  for (const Prompt& prompt : prompts) {
    const auto* const text = std::get_if<std::string>(&prompt);
    generator.check_prompt_size(text != nullptr ? std::ssize(*text) : 0);
    plan.prompts.push_back(generator.encode(prompt));
    if (echoes) {
      plan.echoes.push_back(
          text != nullptr ? *text : generator.files.tokenizer->decode(plan.prompts.back()));
    }
  }
  start_completion(std::move(request), std::move(job), std::move(plan));
}

}  // namespace stagewise::serve::openai
