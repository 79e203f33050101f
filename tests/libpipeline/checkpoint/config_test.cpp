// Reading config.json: its defaults, its spellings, and what is refused.

#include "libpipeline/checkpoint/config.hpp"

#include <nlohmann/json.hpp>

#include "graph/onnx/reader.hpp"
#include "tests/libpipeline/checkpoint/decoding.hpp"

namespace stagewise::test {
namespace {

/// A small Llama's configuration, with some keys added or replaced.
checkpoint::Config config_with(const std::string& keys, std::int64_t context = 0) {
  auto config = nlohmann::json::parse(R"({
      "model_type": "llama", "vocab_size": 10, "hidden_size": 32, "intermediate_size": 8,
      "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 1000})");
  config.update(nlohmann::json::parse('{' + keys + '}'));
  return checkpoint::parse_config(config.dump(), context);
}

TEST_CASE("keys that are left out have transformers' defaults") {
  const checkpoint::Config llama = config_with("");
  CHECK_EQ(llama.kv_heads, 4);
  CHECK_EQ(llama.epsilon, 1e-6F);
  CHECK_FALSE(llama.is_tied);
  CHECK_EQ(llama.rope.frequencies.at(1), doctest::Approx(0.1));
  CHECK_EQ(config_with(R"("model_type": "phi3")").epsilon, 1e-5F);
  CHECK_EQ(config_with(R"("model_type": "qwen3")").head_size, 128);
}

TEST_CASE("a window counts only where its family heeds it") {
  const auto windows = [](const std::string& keys) {
    return mapped(config_with(keys).windows, [](const auto& each) { return each.value_or(0); });
  };
  CHECK_EQ(windows(R"("sliding_window": 9)"), Integers{0, 0});
  CHECK_EQ(windows(R"("model_type": "mistral")"), Integers{4096, 4096});
  CHECK_EQ(windows(R"("model_type": "mistral", "sliding_window": null)"), Integers{0, 0});
  CHECK_EQ(windows(R"("model_type": "mistral", "sliding_window": 9,
                      "layer_types": ["sliding_attention", "full_attention"])"),
           Integers{9, 0});
  CHECK_EQ(windows(R"("model_type": "qwen2", "sliding_window": 9, "max_window_layers": 0)"),
           Integers{0, 0});
  CHECK_EQ(windows(R"("model_type": "qwen2", "use_sliding_window": true)"), Integers{0, 0});
}

TEST_CASE("YaRN stretches the limit, and takes its optional parameters") {
  const auto yarn = [](const std::string& more) {
    return config_with(R"("rope_scaling": {"type": "yarn", "factor": 4)" + more + '}').rope;
  };
  CHECK_EQ(yarn("").context, 4000);
  CHECK_EQ(yarn(R"(, "attention_factor": 1.5)").amplitude, 1.5);
  CHECK_EQ(yarn(R"(, "mscale": 2, "mscale_all_dim": 1)").amplitude, doctest::Approx(1.121751));
  // The blend runs from pair 0.70 to pair 2.20, or from 0 to 3 when those are rounded outwards.
  CHECK_EQ(yarn("").frequencies[1], doctest::Approx(0.075));
  CHECK_EQ(yarn(R"(, "truncate": false)").frequencies[1], doctest::Approx(0.0849).epsilon(1e-4));
  CHECK_EQ(yarn(R"(, "beta_fast": 8, "beta_slow": 2)").frequencies[2], doctest::Approx(0.0025));
}

TEST_CASE("Phi-3's older names for LongRope are understood") {
  for (const std::string name : {"su", "yarn"}) {
    const std::string keys = R"("model_type": "phi3", "original_max_position_embeddings": 100,
        "rope_scaling": {"short_factor": [2, 2, 2, 2], "long_factor": [4, 4, 4, 4], "type": ")" +
                             name + "\"}";
    CHECK_EQ(config_with(keys, 100).rope.frequencies[0], 0.5);
    CHECK_EQ(config_with(keys).rope.frequencies[0], 0.25);
  }
}

TEST_CASE("the rope tables have a row for each position of the context") {
  const TinyCheckpoint tiny;
  const checkpoint::Converted shorter = tiny.convert({.context = 40});
  CHECK_EQ(shorter.context, 40);
  const Graph graph = read_model(shorter.model).graph;
  std::vector<Shape> shapes;
  for (const OperandIndex operand : graph.names.indices()) {
    if (graph.names[operand].ends_with("_cache")) {
      shapes.push_back(graph.facts[operand].value.shape());
    }
  }
  CHECK_EQ(shapes, std::vector(2, Shape{40, 8}));
  CHECK_REFUSED(tiny.convert({.context = 257}),
                "config.json: a context of 257 tokens is asked for, but the model's limit is 256");
  CHECK_REFUSED(tiny.convert({.context = -1}), "cannot be negative");
}

TEST_CASE("a configuration that calls for another graph, or for none, is refused by name") {
  const std::map<std::string, std::string> refusals{
      {R"("model_type": "gemma2")", R"(the model type "gemma2" is not supported)"},
      {R"("architectures": ["LlamaForSequenceClassification"])", "ForSequenceClassification"},
      {R"("hidden_act": "gelu")", R"(the activation "gelu")"},
      {R"("quantization_config": {"quant_method": "awq"})", "already quantised (awq)"},
      {R"("quantization": {"bits": 4})", "already quantised"},
      {R"("is_causal": false)", "only causal attention"},
      {R"("per_layer_config": {"1": {}})", "per_layer_config"},
      {R"("rope_scaling": {"rope_type": "proportional"})", R"(the rope type "proportional")"},
      {R"("rope_scaling": {"type": "linear"})", R"("factor" is missing)"},
      {R"("rope_scaling": "linear")", R"("rope_scaling" must be an object)"},
      {R"("rope_parameters": {"full_attention": {}})", R"(rope parameter "full_attention")"},
      {R"("rope_scaling": {"type": "longrope", "short_factor": [1]})", "has 1 numbers, but rope"},
      {R"("rope_scaling": {"type": "yarn", "factor": 1e9, "mscale": 3e38, "mscale_all_dim": 1e-9})",
       "is too large"},
      {R"("rope_theta": 1)", "must be above 1"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("head_dim": 7)", "is given 7 of each head"},
      {R"("head_dim": 5000)", "the limit is 4096"},
      {R"("num_hidden_layers": 5000)", "the limit is 4096"},
      {R"("num_key_value_heads": 3)", "no multiple of the 3"},
      {R"("num_attention_heads": 0)", "from 1 to 16777216, but is 0"},
      {R"("hidden_size": "32")", R"("hidden_size" must be a whole number)"},
      {R"("hidden_size": 32.5)", "but is 32.5"},
      {R"("vocab_size": null)", R"("vocab_size" is missing)"},
      {R"("tie_word_embeddings": "false")", "must be true or false"},
      {R"("layer_types": ["full_attention"])", "has 1 entries, but there are 2 layers"},
      {R"("layer_types": ["full_attention", "linear_attention"])", R"("linear_attention")"},
      {R"("layer_types": ["full_attention", "sliding_attention"])", "has no sliding window"}};
  for (const auto& refusal : refusals) {
    CHECK_REFUSED(config_with(refusal.first), refusal.second);
  }
  CHECK_REFUSED(checkpoint::parse_config("{\n,", 0), "not valid JSON: parse error at line 2");
  CHECK_REFUSED(checkpoint::parse_config("[]", 0), "not a JSON object");
}

}  // namespace
}  // namespace stagewise::test
