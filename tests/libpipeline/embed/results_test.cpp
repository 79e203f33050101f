// Embeddings and scores, against sums worked out here.

#include "tests/libpipeline/embed/tiny_encoder.hpp"
#include "tests/support/repeated.hpp"
#include "tests/support/tiny_model.hpp"

namespace stagewise::test {
namespace {

/// Of "a b".
Integers two_words() {
  return {1, 4, 5, 2};
}

float sigmoid(float value) {
  return 1 / (1 + std::exp(-value));
}

TEST_CASE("a folder that says nothing gives the mean at length 1, from either place") {
  TinyEncoder tiny;
  Encoder encoder = tiny.load();
  CHECK(encoder.task() == embed::Task::Embedding);
  CHECK_EQ(encoder.dimensions(), TinyEncoder::width);
  CHECK_VECTOR(encoded(encoder, "a b"), unit_mean(tiny.states_of(two_words())));
  create_directory(tiny.folder / "onnx");
  rename(tiny.folder / "model.onnx", tiny.folder / "onnx/model.onnx");
  encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, ""), unit_mean(tiny.states_of({1, 2})));
}

TEST_CASE("each pooling gives its vector, and several are joined in the library's order") {
  TinyEncoder tiny;
  tiny.write_modules({"Pooling"});
  const auto pooled = [&](const std::string& config) {
    tiny.write("1_Pooling/config.json", config);
    Encoder encoder = tiny.load();
    Vector vector = encoded(encoder, "a b");
    CHECK_EQ(encoder.dimensions(), vector.size());
    return vector;
  };
  const std::vector<Vector> states = tiny.states_of(two_words());
  Vector largest = states[0];
  for (const Vector& state : states) {
    std::ranges::transform(state, largest, largest.begin(), std::ranges::max);
  }
  const std::vector<std::tuple<std::string, std::string, Vector>> poolings{
      {"cls", "cls_token", states[0]},
      {"max", "max_tokens", largest},
      {"mean", "mean_tokens", weighted_sum(states, Vector(4, 0.25))},
      {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", weighted_sum(states, Vector(4, 0.5))},
      {"weightedmean", "weightedmean_tokens", weighted_sum(states, {0.1, 0.2, 0.3, 0.4})},
      {"lasttoken", "lasttoken", states[3]}};
  nlohmann::json flags;
  Vector all;
  for (const auto& [mode, flag, expected] : poolings) {
    CHECK_VECTOR(pooled(nlohmann::json{{"pooling_mode", mode}}.dump()), expected);
    flags["pooling_mode_" + flag] = true;
    all.insert(all.end(), expected.begin(), expected.end());
  }
  CHECK_VECTOR(pooled(flags.dump()), all);
  Vector ends = states[3];
  ends.insert(ends.end(), states[0].begin(), states[0].end());
  CHECK_VECTOR(pooled(R"({"pooling_mode": ["lasttoken", "cls"]})"), ends);
}

TEST_CASE("a prompt is seen by the model, and may be left out of the pooling") {
  TinyEncoder tiny;
  tiny.give("sentence_embedding", tiny.first_state());
  tiny.give("token_embeddings", tiny.states);
  tiny.write("config_sentence_transformers.json",
             R"({"prompts": {"query": "cafe, "}, "default_prompt_name": "query"})");
  tiny.write("1_Pooling/config.json", R"({"include_prompt": false})");
  Encoder encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a"),
               unit(weighted_sum(tiny.states_of({1, 6, 8, 4, 2}), {0, 0, 0, 1, 1})));
  tiny.write("1_Pooling/config.json", R"({"include_prompt": false, "pooling_mode": "cls"})");
  CHECK_REFUSED(tiny.load(), "take different tokens");
}

TEST_CASE("Dense, Normalize and a number of dimensions to keep apply in turn") {
  TinyEncoder tiny;
  tiny.write_modules({"Pooling", "Dense", "Dropout", "Normalize"});
  tiny.write("1_Pooling/config.json", R"({"pooling_mode": "cls"})");
  CHECK_REFUSED(tiny.load(), "2_Dense/config.json is missing");
  const Tensor weights = Tensor::of<float>({3, 4}, {0, 0, 0, 0.5, 0.25, 0, 0, 0, 0, 1, -1, 0});
  tiny.write("2_Dense/model.safetensors",
             safetensors_of({{"linear.weight", weights}, {"linear.bias", floats({1, 0, 0})}}));
  const auto configure = [&](std::string_view rest) {
    tiny.write("2_Dense/config.json", fmt::format(R"({{"in_features": 4, {}}})", rest));
  };
  const Vector first = tiny.states_of(two_words())[0];
  const Vector product{first[3] / 2, first[0] / 4, first[1] - first[2]};

  configure(R"("out_features": 3)");
  Encoder encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a b"),
               unit({std::tanh(product[0] + 1), std::tanh(product[1]), std::tanh(product[2])}));

  configure(R"("out_features": 3, "bias": false, "activation_function": "torch.nn.Identity")");
  tiny.write("config_sentence_transformers.json", R"({"truncate_dim": 2})");
  encoder = tiny.load();
  CHECK_EQ(encoder.dimensions(), 2);
  CHECK_VECTOR(encoded(encoder, "a b"), Vector{unit(product)[0], unit(product)[1]});

  configure(R"("out_features": 2)");
  CHECK_REFUSED(tiny.load(), "no tensor \"linear.weight\" of shape [2, 4]");
  configure(R"("out_features": 3, "activation_function": "torch.nn.GELU")");
  CHECK_REFUSED(tiny.load(), "GELU");
  configure(R"("out_features": 3, "use_residual": true)");
  CHECK_REFUSED(tiny.load(), "use_residual");
}

TEST_CASE("a graph's own pooling is taken as it is") {
  TinyEncoder tiny;
  tiny.give("token_embeddings", tiny.states);
  tiny.give("sentence_embedding", tiny.first_state());
  Encoder encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a b"), tiny.states_of(two_words())[0]);
  tiny.write_modules({"Pooling", "Dense", "Normalize"});
  tiny.write("1_Pooling/config.json", "{}");
  encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a b"), unit(tiny.states_of(two_words())[0]));
}

TEST_CASE("inputs may be of int32, and positions start where the architecture has them") {
  TinyEncoder tiny({{"input_ids", "attention_mask", "position_ids"}, ElementType::Int32});
  tiny.write("config.json", R"({"model_type": "bert"})");
  Encoder encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a b"), unit_mean(tiny.states_of(two_words(), {0, 1, 2, 3})));
  tiny.write("config.json", R"({"model_type": "roberta", "pad_token_id": 1})");
  encoder = tiny.load();
  CHECK_VECTOR(encoded(encoder, "a b"), unit_mean(tiny.states_of(two_words(), {2, 3, 4, 5})));
}

TEST_CASE("a text is padded to a graph's fixed length, and the padding is not pooled") {
  TinyEncoder tiny({.shape = {1, 8}});
  Encoder encoder = tiny.load();
  CHECK_EQ(encoder.max_tokens(), 8);
  CHECK_EQ(encoder.prepare("a b").tokens, 4);
  CHECK_VECTOR(encoded(encoder, "a b"), unit_mean(tiny.states_of(two_words())));
}

TEST_CASE("a result that is not finite is an error") {
  TinyEncoder tiny;
  tiny.table.values<float>()[6 * TinyEncoder::width] = NAN;
  Encoder encoder = tiny.load();
  CHECK_REFUSED(encoded(encoder, "cafe"), "an infinity or a NaN");
}

TEST_CASE("a reranker's score is a probability, from one label or from two") {
  const Vector first = TinyEncoder().states_of({1, 4, 2, 5, 2}, {0, 0, 0, 1, 1})[0];
  const auto score = [](std::int64_t labels, const std::string& ending, std::string_view config) {
    TinyEncoder tiny;
    tiny.give("logits", tiny.sketch.add(ending, {tiny.first_state(labels)}));
    tiny.write("config.json", config);
    Encoder encoder = tiny.load();
    CHECK(encoder.task() == embed::Task::Reranking);
    CHECK_REFUSED(encoder.prepare("a"), "a query and a document");
    return encoded(encoder, "a", "b");
  };
  const std::string_view raw = R"({"sbert_ce_default_activation_function": "torch.nn.Identity"})";
  CHECK_VECTOR(score(1, "Identity", "{}"), Vector{sigmoid(first[0])});
  CHECK_VECTOR(score(1, "Identity", raw), Vector{sigmoid(first[0])});
  CHECK_VECTOR(score(1, "Sigmoid", "{}"), Vector{sigmoid(first[0])});
  CHECK_VECTOR(score(2, "Identity", "{}"), Vector{sigmoid(first[1] - first[0])});
  CHECK_VECTOR(score(2, "Softmax", "{}"), Vector{sigmoid(first[1] - first[0])});
  CHECK_REFUSED(score(3, "Identity", "{}"), "gives 3 labels");
  CHECK_REFUSED(score(1, "Identity", R"({"sentence_transformers": {"activation_fn": "my.Own"}})"),
                "my.Own");
}

TEST_CASE("a pair loses tokens from its longer text, whatever tokenizer.json was saved with") {
  TinyEncoder tiny;
  tiny.give("logits", tiny.first_state(1));
  nlohmann::json tokenizer = tokenizers::word_piece();
  tokenizer["truncation"] = {{"max_length", 7}, {"strategy", "OnlyFirst"}};
  tiny.write("tokenizer.json", tokenizer.dump());
  const Encoder::Input input = tiny.load().prepare("a", repeated("b ", 100'000));
  CHECK(input.is_truncated);
  CHECK_EQ(row_of(input), Integers{1, 4, 2, 5, 5, 5, 2});
  CHECK_EQ(row_of(input, "token_type_ids"), Integers{0, 0, 0, 1, 1, 1, 1});
}

}  // namespace
}  // namespace stagewise::test
