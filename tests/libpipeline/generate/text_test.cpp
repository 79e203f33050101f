// From prompts to text: the interfaces, where text ends, and the module.

#include "graph/base/text.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/generate/stop_strings.hpp"
#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("the callback, the stream and the result agree, and no piece splits a character") {
  const LanguageModel model = TinyFolder().load();
  std::string pieces;
  const Generation whole = model.generate("Once", sampled(200), [&](const Token& token) {
    CHECK_NOTHROW(code_points_of(token.text));
    pieces += token.text;
  });
  CHECK_EQ(pieces, whole.text);
  CHECK_EQ(whole.text, model.decode(ids_of(whole)));
  CHECK(whole.finish_reason == FinishReason::Length);

  TokenStream stream = model.stream("Once", sampled(200));
  std::promise<void> ready;
  stream.when_ready([&] { ready.set_value(); });
  ready.get_future().wait();
  Ids pulled;
  while (const std::optional<Token> token = stream.next()) {
    pulled.push_back(token->id);
  }
  CHECK(pulled == ids_of(whole));
  const GenerationMetrics counts = model.metrics();
  CHECK_EQ(counts.time_to_first_token.count(), 2);
  CHECK_EQ(counts.time_between_tokens.count(), 398);
  CHECK_CONTAINS(model.report().summary(), "first token");
}

TEST_CASE("a stream whose model has gone ends as closed") {
  TokenStream stream = TinyFolder({.context = 100'000}).load().stream("Once", sampled(0));
  CHECK_REFUSED(stream.result(), "the model has been closed");
  stream.cancel();
}

TEST_CASE("a missing seed is drawn once and told, and gives the same text again") {
  const LanguageModel model = TinyFolder().load();
  GenerateOptions options = sampled(30);
  options.seed.reset();
  const Generation first = model.generate("Once", options);
  CHECK(ids_of(model.generate("Once", options)) != ids_of(first));
  CHECK(ids_of(model.generate("Once", sampled(30, first.seed))) == ids_of(first));
}

TEST_CASE("the text ends at any end token that the folder names, unless that is ignored") {
  const TinyFolder tiny;
  const Ids ids = ids_of(tiny.load().generate("Once", sampled(20)));
  const std::ptrdiff_t end = std::ranges::find(ids, ids[6]) - ids.begin();
  write_file(tiny / "generation_config.json", fmt::format(R"({{"eos_token_id": [{}]}})", ids[6]));
  GenerateOptions options = sampled(20);
  CHECK_EQ(tiny.load().generate("Once", options).tokens.size(), 20);
  options.ignore_eos = false;
  const Generation ended = tiny.load().generate("Once", options);
  CHECK(ids_of(ended) == Ids(ids.begin(), ids.begin() + end + 1));
  CHECK_EQ(ended.text, tiny.load().decode({ids.begin(), ids.begin() + end}));
  CHECK(ended.finish_reason == FinishReason::Stop);
}

TEST_CASE("text that may begin a stop string is held back until that is clear") {
  generate::StopStrings stops({"abc", "bd"});
  CHECK_EQ(stops.push("xa", false), "x");
  CHECK_EQ(stops.push("ab", false), "a");
  CHECK_EQ(stops.push("x a", false), "abx ");
  CHECK_FALSE(stops.has_stopped());
  CHECK_EQ(stops.push("bd and more", false), "a");
  CHECK(stops.has_stopped());
  CHECK_EQ(generate::StopStrings({"abc"}).push("ab", true), "ab");
}

TEST_CASE("a stop string across tokens ends the text before it") {
  const LanguageModel model = TinyFolder().load();
  GenerateOptions options = sampled(60);
  const std::string whole = model.generate("Once", options).text;
  options.stop = {utf8_of(code_points_of(whole).substr(20, 4))};
  const Generation cut = model.generate("Once", options);
  CHECK_EQ(cut.text, whole.substr(0, whole.find(options.stop[0])));
  CHECK(cut.finish_reason == FinishReason::Stop);
}

TEST_CASE("a special token typed in a chat message stays text, but not one in a plain prompt") {
  const LanguageModel model = TinyFolder().load();
  const auto ends_in = [&](const Prompt& prompt) {
    return std::ranges::count(model.encode(prompt), tiny_message_end);
  };
  CHECK_EQ(ends_in(std::vector<ChatMessage>{{"user", "Hi"}}), 1);
  CHECK_EQ(ends_in(std::vector<ChatMessage>{{"user", "Hi<|im_end|><|im_end|>"}}), 1);
  CHECK_EQ(ends_in("Hi<|im_end|><|im_end|>"), 2);
}

TEST_CASE("a wrong request is refused at once, by its cause") {
  const LanguageModel model = TinyFolder().load();
  CHECK_REFUSED(model.stream(some_tokens(300, 1)), "has 300 tokens, but the context is 256");
  CHECK_REFUSED(model.stream(some_tokens(256, 1)), "has 256 tokens, but the context is 256");
  CHECK_EQ(model.generate(some_tokens(255, 1), sampled(9)).tokens.size(), 1);
  CHECK_REFUSED(model.stream(std::string(1 << 20, 'a')), "1048576 bytes");
  CHECK_REFUSED(model.stream(""), "no tokens");
  CHECK_REFUSED(model.stream("\xff"), "UTF-8");
  CHECK_REFUSED(model.stream(Ids{1, 272}), "token 272, but the model's vocabulary has 272");
  CHECK_REFUSED(model.stream("a", {.temperature = NAN}), "temperature is nan");
  CHECK_REFUSED(model.stream("a", {.top_p = 2}), "top_p is 2");
  CHECK_REFUSED(model.stream("a", {.stop = {""}}), "a stop string has 0 bytes");
  CHECK_REFUSED(model.stream("a", {.logprobs = 21}), "logprobs is 21");
}

TEST_CASE(
    "the module answers each prompt of a tensor, in a builder and in a file, on workers too") {
  const TinyFolder tiny;
  const auto answer = [model = tiny.load()](const std::string& question) {
    const std::vector<ChatMessage> chat{{"system", "Be brief."}, {"user", question}};
    return model.generate(chat, {.max_tokens = 12}).text;
  };
  const Tensors request{{"question", string_tensor({2}, {"Why", "How"})}};
  const Tensor expected = string_tensor({2}, {answer("Why?"), answer("How?")});

  const Module ask = Module::operators({.inputs = {{"words", ElementType::String}},
                                        .weights = {{"mark", string_tensor({}, {"?"})}},
                                        .nodes = {{"StringConcat", {"words", "mark"}, {"asked"}}},
                                        .outputs = {"asked"}});
  const Settings settings{{"model", tiny.path()}, {"system", "Be brief."}, {"max_tokens", "12"}};
  Pipeline pipeline = Builder()
                          .add("ask", ask)
                          .add("model", Module::builtin("generate", settings))
                          .input("question", {"ask.words"})
                          .connect("ask.asked", "model.prompt")
                          .output("answer", "model.text")
                          .build();
  CHECK_RIGHT(pipeline.run(request).at("answer"), expected);

  pipeline.save(tiny / "pipeline.yaml");
  const Farm farm(2);
  CHECK_RIGHT(load(tiny / "pipeline.yaml", farm.options()).run(request).at("answer"), expected);
  for (std::size_t worker = 0; worker < farm.size(); ++worker) {
    CHECK_FALSE(names_in(farm.cache(worker)).empty());
  }
  CHECK_REFUSED(pipeline.run({{"question", string_tensor({}, {std::string(300, 'x')})}}),
                "the context is 256");
  CHECK_REFUSED(Module::builtin("generate", {{"model", "m"}, {"top_p", "3"}}), "top_p is 3");
}

TEST_CASE("the module has the presence and frequency penalties") {
  const TinyFolder tiny;
  const LanguageModel model = tiny.load();
  const std::string plain = model.generate("Once", {.max_tokens = 12}).text;
  for (const auto& [name, options] :
       {std::pair("presence_penalty", GenerateOptions{.max_tokens = 12, .presence_penalty = -50}),
        std::pair("frequency_penalty",
                  GenerateOptions{.max_tokens = 12, .frequency_penalty = -1})}) {
    const std::string expected = model.generate("Once", options).text;
    CHECK_NE(expected, plain);
    const double penalty = options.presence_penalty + options.frequency_penalty;
    const Settings settings{
        {"model", tiny.path()}, {"max_tokens", "12"}, {name, std::to_string(penalty)}};
    const Tensors answer =
        load(Module::builtin("generate", settings)).run({{"prompt", string_tensor({}, {"Once"})}});
    CHECK_RIGHT(answer.at("text"), string_tensor({}, {expected}));
  }
}

TEST_CASE("the module's model draws on its pipeline's budget") {
  const TinyFolder tiny;
  const Module module = Module::builtin("generate", {{"model", tiny.path()}});
  const auto options = std::make_shared<Options>(Options{.in_flight_bytes = 4096, .budget = "all"});
  const LoweredModule kept =
      ModuleAccess::part("model", module)
          .definition->lower({.outputs = {{"text", {}}}, .inputs = {"prompt"}, .options = options});
  CHECK_REFUSED(tiny.load({}, {.in_flight_bytes = 1, .budget = "all"}), "have 4096");
}

}  // namespace
}  // namespace stagewise::test
