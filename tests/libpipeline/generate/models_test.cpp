// That the steps compute what the model does, and the same bits in any company.

#include <cmath>

#include "graph/onnx/reader.hpp"
#include "libpipeline/checkpoint/conversion.hpp"
#include "libpipeline/generate/step_graph.hpp"
#include "tests/libpipeline/generate/tiny.hpp"
#include "tests/support/farm.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// The largest error among the log-probabilities of a prompt and of the tokens sampled after it.
double largest_error(const TinyModel& tiny, const LanguageOptions& language = {}) {
  GenerateOptions options = sampled(30);
  options.prompt_logprobs = true;
  const Generation made = TinyFolder(tiny).load(language).generate(some_tokens(45, 1), options);
  Integers tokens(made.prompt_ids.begin(), made.prompt_ids.end());
  std::vector<float> logprobs = made.prompt_logprobs;
  for (const Token& token : made.tokens) {
    tokens.push_back(token.id);
    logprobs.push_back(token.logprob);
  }
  REQUIRE_EQ(logprobs.size(), 74);
  const Tensor logits = reference_logits(tiny, tokens, language.context);
  double largest = 0;
  for (std::size_t place = 0; place < logprobs.size(); ++place) {
    const auto row = logits.values<float>().subspan(place * tiny_vocabulary, tiny_vocabulary);
    const auto total = sum_of<double>(row, [](double logit) { return std::exp(logit); });
    largest =
        std::max(largest, std::abs(row[tokens[place + 1]] - std::log(total) - logprobs[place]));
  }
  return largest;
}

TEST_CASE("each family's steps give the log-probabilities of a plain forward pass") {
  using enum Family;
  int number = 0;
  for (const TinyModel& tiny : std::initializer_list<TinyModel>{
           {},
           {.kv_heads = 4, .is_tied = true, .rope = RopeScaling::Llama3},
           {.kv_heads = 1, .has_attention_bias = true, .has_mlp_bias = true},
           {.family = Mistral, .window = 9},
           {.family = Qwen2, .window = 33, .first_window_layer = 2, .rope = RopeScaling::Yarn},
           {.family = Qwen3, .head_dim = 32, .dtype = ElementType::BFloat16},
           {.family = Phi3, .head_dim = 32, .rotary_share = 0.5, .rope = RopeScaling::LongRope}}) {
    INFO("model ", number++);
    CHECK_LT(largest_error(tiny, {.cache_type = ElementType::Float32}), 1e-4);
  }
}

TEST_CASE("a cache of float16 is near that of float32, and half its size") {
  const double error = largest_error({}, {.cache_type = ElementType::Float16});
  CHECK_GT(error, 1e-4);
  CHECK_LT(error, 0.03);
  const TinyFolder tiny;
  CHECK_EQ(tiny.load().metrics().cache_bytes,
           2 * tiny.load({.weights = Weights::Q8}).metrics().cache_bytes);
}

TEST_CASE("quantised weights may have sizes that are no multiples of their blocks") {
  for (const bool is_tied : {false, true}) {
    const TinyModel tiny{
        .hidden = 48, .intermediate = 72, .heads = 3, .kv_heads = 1, .is_tied = is_tied};
    // Whole blocks of these random weights have errors of up to 0.3 and 2.6.
    CHECK_LT(largest_error(tiny, {Weights::Q8}), 0.4);
    CHECK_LT(largest_error(tiny, {Weights::Q4}), 4);
  }
}

TEST_CASE("16-bit weights stay narrow, tied ones too") {
  const TinyModel tiny{.dtype = ElementType::BFloat16, .is_tied = true};
  CHECK_LT(largest_error(tiny, {.cache_type = ElementType::Float32}), 1e-4);
  const LanguageModel model = TinyFolder(tiny).load();
  model.start_profiling();
  model.generate("Once", sampled(2));
  std::map<std::string, int> kernels;
  for (const Report report = model.report(); const Report::Node& node : report.nodes) {
    ++kernels[node.implementation];
  }
  CHECK_EQ(kernels["block_product"], 5 * tiny.layers + 1);
  CHECK_EQ(kernels["matmul"], 0);
}

TEST_CASE("a sequence gets the same bits alone or in any batch, whole or cut, here or on workers") {
  // It is wide enough for every kernel to share its work among threads.
  const TinyFolder tiny({.layers = 3, .hidden = 256, .intermediate = 544, .context = 512});
  const Farm farm(2);
  const std::array lengths{1, 2, 5, 32, 33, 70, 270};
  for (const Weights weights : {Weights::Float32, Weights::BFloat16, Weights::Q8, Weights::Q4}) {
    const LanguageModel lone = tiny.load({weights}, {.threads = 1});
    const auto alone = mapped(lengths, [&](int length) {
      return trace_of(lone.generate(some_tokens(length, length), sampled(8)));
    });
    for (const Options& way :
         {Options{.threads = 3}, Options{.stages = 3, .threads = 2}, Options{.stages = 40},
          Options{.executor = ExecutorKind::Linear}, farm.options()}) {
      INFO("weights ", static_cast<int>(weights), ", stages ", way.stages);
      const LanguageModel model = tiny.load({weights}, way);
      auto streams = mapped(lengths, [&](int length) {
        return model.stream(some_tokens(length, length), sampled(8));
      });
      for (std::size_t number = 0; number < streams.size(); ++number) {
        CHECK(trace_of(streams[number].result()) == alone[number]);
      }
    }
  }
}

/// A tiny model's graph, with the change made to its last operation, the head.
std::string refusal_of(const std::function<void(Graph&, Operation& head)>& change) {
  const TinyFolder tiny;
  Graph graph = read_model(checkpoint::convert(tiny.path(), {}, tiny / "cache").model).graph;
  Operation head = *std::prev(graph.operations.end());
  std::prev(graph.operations.end())->outputs = {graph.add_operand("unused")};
  change(graph, head);
  graph.operations.add(head);
  return error_of([&] { generate::StepGraph(graph, 256, ElementType::Undefined); });
}

OperandIndex add_to(Graph& graph, const std::string& type, const std::vector<OperandIndex>& inputs,
                    const Attributes& attributes = {}) {
  const OperandIndex output = graph.add_operand("own " + type);
  graph.operations.add({"own " + type, "", type, 21, attributes, inputs, {output}});
  return output;
}

TEST_CASE("a graph that would mix sequences, or has other state, is refused by name") {
  CHECK_CONTAINS(refusal_of([](Graph& graph, Operation& head) {
                   const OperandIndex axis =
                       graph.add_operand("axis", Fact::of(Tensor::of<std::int64_t>({}, {1})));
                   head.inputs[0] = add_to(graph, "CumSum", {head.inputs[0], axis});
                 }),
                 "CumSum \"own CumSum\" might mix the tokens of different sequences");
  CHECK_CONTAINS(
      refusal_of([](Graph& graph, Operation& head) {
        const auto list = [&](const std::string& name, std::int64_t value) {
          return graph.add_operand(name, Fact::of(Tensor::of<std::int64_t>({1}, {value})));
        };
        head.inputs[0] = add_to(
            graph, "Slice", {head.inputs[0], list("start", 1), list("end", 9), list("axis", 1)});
      }),
      "Slice \"own Slice\" might mix the tokens of different sequences");
  CHECK_CONTAINS(refusal_of([](Graph& graph, Operation& head) {
                   graph.inputs.push_back(graph.add_operand("state", {ElementType::Float32}));
                   head.inputs[0] = add_to(graph, "Add", {head.inputs[0], graph.inputs.back()});
                 }),
                 "input \"state\" goes to Add");
}

/// One layer of attention as the builder writes it where it has no GroupQueryAttention: over
/// repeated heads, and under a mask that it computes, here one with a window.
Sketch multi_head_decoder(std::int64_t window) {
  Sketch model;
  const auto ids = model.input("input_ids", Tensor::of<std::int64_t>({1, 1}, {0}));
  const auto total = model.add("Shape", {model.input("attention_mask", model.request["input_ids"])},
                               {{"start", 1}});
  const auto count = [&](OperandIndex from) {
    const auto whole = [&](OperandIndex list) { return model.add("Squeeze", {list}); };
    return model.add("Range", {whole(from), whole(total), whole(model.list({1}))});
  };
  const auto first = model.add("Sub", {total, model.add("Shape", {ids}, {{"start", 1}})});
  const auto distance = model.add(
      "Sub", {model.add("Unsqueeze", {count(first), model.list({1})}), count(model.list({0}))});
  const auto is_hidden = model.add("Or", {model.add("Less", {distance, model.list({0})}),
                                          model.add("Greater", {distance, model.list({window})})});
  const auto mask = model.add("Where", {is_hidden, model.scalar(-65504), model.scalar(0)});
  const Attributes swap{{"perm", Integers{0, 2, 1, 3}}};
  const auto repeated = [&](const std::string& past) {
    auto heads = model.add("Gather", {model.weights({9, 16}), ids});
    heads =
        model.add("Transpose", {model.add("Reshape", {heads, model.list({0, 0, 1, -1})})}, swap);
    heads = model.add("Concat", {model.input(past, random_floats({1, 1, 0, 16}, 1)), heads},
                      {{"axis", 2}});
    heads = model.add("Unsqueeze", {heads, model.list({2})});
    heads = model.add("Expand", {heads, model.list({1, 1, 2, 1, 1})});
    heads =
        model.add("Transpose", {model.add("Reshape", {heads, model.list({1, 2, -1, 16})})}, swap);
    return model.add("Reshape", {heads, model.list({0, 0, 32})});
  };
  const auto queries = model.add("Gather", {model.weights({9, 32}), ids});
  model.output(model.named("logits", "com.microsoft.MultiHeadAttention",
                           {queries, repeated("past_key"), repeated("past_value"), {}, {}, mask},
                           {{"num_heads", 2}}));
  return model;
}

TEST_CASE("attention over repeated heads is paged too, but only under a plain causal mask") {
  const generate::StepGraph paged(multi_head_decoder(1000).graph, 50, ElementType::Float32);
  CHECK_EQ(paged.page_bytes(), 32 * 2 * 16 * sizeof(float));
  CHECK_REFUSED(generate::StepGraph(multi_head_decoder(20).graph, 50, ElementType::Float32),
                "only causal attention over a past");
}

TEST_CASE("a folder from ONNX Runtime GenAI loads, also with only the last token's logits") {
  const TinyFolder tiny;
  const Generation expected = tiny.load().generate("Once", sampled(12));
  Sketch model;
  model.graph = read_model(checkpoint::convert(tiny.path(), {}, tiny / "cache").model).graph;
  Operation& head = *std::prev(model.graph.operations.end());
  const OperandIndex hidden = std::exchange(head.inputs[0], model.graph.add_operand("last"));
  const OperandIndex last = head.inputs[0];
  const OperandIndex row = model.add(
      "Gather", {hidden, model.constant(Tensor::of<std::int64_t>({}, {-1}))}, {{"axis", 1}});
  model.add("Unsqueeze", {row, model.list({1})});
  std::prev(model.graph.operations.end())->outputs = {last};
  model.save(tiny / "decoder.onnx");
  const auto configure = [&](const std::string& file) {
    write_file(tiny / "genai_config.json",
               R"({"model": {"context_length": 256, "decoder": {"filename": ")" + file + "\"}}}");
  };
  configure("decoder.onnx");
  CHECK(trace_of(tiny.load().generate("Once", sampled(12))) == trace_of(expected));
  CHECK_EQ(tiny.load({.context = 40}).context(), 40);
  CHECK_REFUSED(tiny.load({.context = 257}), "257 was asked for, but the model's is 256");
  CHECK_REFUSED(tiny.load({Weights::Q4}), "whose weights stay as they are");
  configure("../decoder.onnx");
  CHECK_REFUSED(tiny.load(), "is not a file of this folder");
  CHECK_REFUSED(LanguageModel(tiny / "cache"), "has neither a genai_config.json");
  CHECK_REFUSED(LanguageModel(tiny / "decoder.onnx"), "is no folder");
}

}  // namespace
}  // namespace stagewise::test
