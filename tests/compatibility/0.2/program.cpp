// A user's program for what release 0.2 has added.

#include <cstdio>
#include <new>

#include <stagewise/stagewise.hpp>

namespace {

using namespace stagewise;

void expect(bool condition, const char* what) {
  if (!condition) {
    throw std::logic_error(what);
  }
}

Tensors request(float x) {
  return {{"x", Tensor::of<float>({1}, {x})}};
}

/// y = x, but there is no memory for a negative x.
Pipeline relay(const Options& options = {}) {
  const auto call = [](const Tensors& inputs) {
    if (inputs.at("x").values<float>()[0] < 0) {
      throw std::bad_alloc();
    }
    return Tensors{{"y", inputs.at("x")}};
  };
  return load(Module::function({{"x", ElementType::Float32}}, {{"y", ElementType::Float32}}, call),
              options);
}

Error error_of(Pipeline& pipeline, const Tensors& inputs) {
  try {
    pipeline.run(inputs);
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("the request has succeeded");
}

void tell_faults_apart() {
  Pipeline pipeline = relay();
  expect(error_of(pipeline, {}).fault() == Fault::Request, "a missing input");
  expect(error_of(pipeline, request(-1)).fault() == Fault::Runtime, "a lack of memory");
  expect(error_of(pipeline, request(-1)).kind() == ErrorKind::Failed, "its kind");
  expect(Error("busy", ErrorKind::Failed, Fault::Runtime).fault() == Fault::Runtime, "our own");
}

void enqueue() {
  Pipeline pipeline = relay({.in_flight = 1});
  pipeline.submit(request(1), {.when_full = WhenFull::Enqueue});
  auto second = pipeline.submit(request(2), {.when_full = WhenFull::Enqueue});
  expect(second.get().at("y").values<float>()[0] == 2, "an enqueued request");
  expect(pipeline.run(request(3), {.priority = 1}).at("y").values<float>()[0] == 3, "a priority");
}

void read_metrics() {
  Pipeline pipeline = relay({.in_flight_bytes = 4096, .budget = "all"});
  expect(relay({.budget = "all"}).options().in_flight_bytes == 4096, "a shared budget");
  pipeline.run(request(1));
  error_of(pipeline, request(-1));
  const Metrics all = pipeline.metrics();
  expect(all.succeeded == 1 && all.errors.at(ErrorKind::Failed) == 1, "how requests ended");
  expect(all.replays + all.in_flight + all.queue_depth == 0, "an idle pipeline");
  expect(all.latency.count() == 1 && all.latency.quantile(1) >= all.latency.sum_seconds,
         "its latency");
  expect(Histogram::upper_bound(all.latency.buckets.size() - 1) > 1000, "the last bucket");
  const StageMetrics& stage = all.stages.at(0);
  expect(stage.requests == 2 && stage.failures == 1 && stage.queue_depth == 0, "a stage's counts");
  expect(stage.batch_fill == 1 && stage.waiting.count() == stage.busy.count(), "a stage's runs");
}

void report_batches() {
  Pipeline pipeline = relay();
  pipeline.start_profiling();
  pipeline.run(request(1));
  const Report::Stage stage = pipeline.report().stages.at(0);
  expect(stage.batch_fill == 0 && stage.padding == 0, "a stage without batches");
}

void pass_strings() {
  const TensorInfo port{"x", ElementType::String};
  Pipeline pipeline =
      load(Module::function({port}, {port}, [](const Tensors& all) { return all; }));
  const Tensors result = pipeline.run({{"x", Tensor::of<std::string_view>({2}, {"één", ""})}});
  expect(result.at("x").values<std::string_view>()[0] == "één", "a string");
  expect(!pipeline.outputs()[0].labels, "an output without labels");
}

void generate_text() {
  const LanguageModel model("stored/language_model",
                            {.weights = Weights::Float32,
                             .context = 64,
                             .cache_bytes = 1 << 20,
                             .cache_type = ElementType::Float32},
                            {.stages = 2});
  const GenerateOptions options{.max_tokens = 4,
                                .temperature = 1,
                                .top_k = 50,
                                .top_p = 0.9,
                                .min_p = 0.01,
                                .repetition_penalty = 1.1,
                                .presence_penalty = 0.1,
                                .frequency_penalty = 0.1,
                                .seed = 1,
                                .stop = {"never"},
                                .ignore_eos = true,
                                .logprobs = 1,
                                .prompt_logprobs = true,
                                .priority = 1};
  const Prompt chat = std::vector<ChatMessage>{{.role = "user", .content = "Hi"}};
  std::string text;
  const Generation whole =
      model.generate(chat, options, [&](const Token& token) { text += token.text; });
  expect(whole.text == text && whole.finish_reason == FinishReason::Length, "a generation");
  expect(whole.prompt_ids == model.encode(chat) && model.decode({120}) == "x", "its tokens");

  expect(whole.seed == 1 && whole.cached_tokens == 0 &&
             whole.prompt_logprobs.size() + 1 == whole.prompt_ids.size() &&
             whole.tokens[0].logprob <= whole.tokens[0].alternatives.at(0).second,
         "its probabilities");

  model.start_profiling(ProfileDetail::Stages);
  TokenStream stream = model.stream(whole.prompt_ids, options);
  const std::optional<Token> first = stream.next();
  expect(first && first->id == whole.tokens[0].id && stream.result().text == text, "a stream");
  stream.when_ready([] {});
  stream.cancel();
  const GenerationMetrics counts = model.metrics();
  expect(counts.generated_tokens == 8 && counts.cache_used_bytes == 0, "the counts");
  expect(counts.running + counts.waiting + counts.preemptions + counts.rebuilds == 0, "no strain");
  expect(counts.steps > 0 && counts.computed_tokens + counts.cached_tokens >= counts.prompt_tokens,
         "the steps");
  expect(counts.cache_bytes >= counts.cache_peak_bytes &&
             counts.cache_bytes >= counts.cache_kept_bytes,
         "the cache");
  expect(counts.time_to_first_token.count() == 2 && counts.time_between_tokens.count() == 6,
         "the times of tokens");
  expect(model.context() == 64 && model.vocabulary() == 272 && model.hosts().empty() &&
             model.report().generation.has_value(),
         "the model");
}

void store_weights() {
  for (const Weights weights : {Weights::AsStored, Weights::BFloat16, Weights::Q8, Weights::Q4}) {
    const LanguageModel model("stored/language_model", LanguageOptions{.weights = weights});
    const std::string first = model.generate("Hi", {.max_tokens = 1}).text;
    expect(model.generate("Hi", {.stop = {first}}).finish_reason == FinishReason::Stop, "a stop");
  }
}

void change_workers() {
  // It is never dialled, since neither call gets that far without workers.
  const std::string address = "127.0.0.1:7000";
  Pipeline pipeline = relay();
  for (const auto change : {&Pipeline::add_worker, &Pipeline::remove_worker}) {
    bool is_refused = false;
    try {
      (pipeline.*change)(address);
    } catch (const Error&) {
      is_refused = true;
    }
    expect(is_refused, "a change to the workers of a pipeline without any");
  }
  static_assert(requires(const LanguageModel& model) {
    model.add_worker(address);
    model.remove_worker(address);
  });
}

}  // namespace

int main() try {
  generate_text();
  store_weights();
  pass_strings();
  read_metrics();
  report_batches();
  tell_faults_apart();
  enqueue();
  change_workers();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
