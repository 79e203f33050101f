// Each family and feature, converted and run, against the plain forward pass.

#include <algorithm>
#include <set>

#include "tests/libpipeline/checkpoint/decoding.hpp"

namespace stagewise::test {
namespace {

std::map<std::string, TinyModel> models_of_each_kind() {
  using enum Family;
  return {
      {"llama", {}},
      {"tied", {.is_tied = true}},
      {"one key head", {.kv_heads = 1}},
      {"wide ungrouped heads", {.kv_heads = 4, .head_dim = 32}},
      {"biases", {.has_attention_bias = true, .has_mlp_bias = true}},
      {"float16 shards", {.dtype = ElementType::Float16, .shards = 3}},
      {"tied bfloat16", {.dtype = ElementType::BFloat16, .is_tied = true}},
      {"linear", {.rope = RopeScaling::Linear}},
      {"dynamic", {.rope = RopeScaling::Dynamic}},
      {"llama3", {.rope = RopeScaling::Llama3}},
      {"mistral", {.family = Mistral}},
      {"mistral window", {.family = Mistral, .window = 5}},
      {"qwen2", {.family = Qwen2}},
      {"qwen2 yarn", {.family = Qwen2, .rope = RopeScaling::Yarn}},
      {"qwen2 later windows", {.family = Qwen2, .window = 7, .first_window_layer = 2}},
      {"qwen3", {.family = Qwen3, .head_dim = 32, .is_tied = true}},
      {"qwen3 biases and windows",
       {.family = Qwen3, .has_attention_bias = true, .window = 6, .first_window_layer = 1}},
      {"phi3 window", {.family = Phi3, .window = 9}},
      {"phi3 longrope", {.family = Phi3, .rope = RopeScaling::LongRope}},
      {"phi3 partial longrope",
       {.family = Phi3,
        .heads = 2,
        .kv_heads = 1,
        .rotary_share = 0.5,
        .rope = RopeScaling::LongRope}},
  };
}

TEST_CASE("each family and feature gives the reference's logits, in either spelling") {
  const Tokens tokens = some_tokens(24);
  for (auto [name, model] : models_of_each_kind()) {
    const std::string kind = name;
    CAPTURE(kind);
    const TinyCheckpoint older(model);
    CHECK_LT(largest_gap(older.logits(tokens), reference_logits(model, tokens)), 2e-4F);
    model.has_new_spelling = true;
    const TinyCheckpoint newer(model);
    for (const char* const file : {"model.onnx", "model.onnx.data"}) {
      const bool is_same = read_file(newer.convert().model.parent_path() / file) ==
                           read_file(older.convert().model.parent_path() / file);
      CHECK(is_same);
    }
  }
}

TEST_CASE("a converted model goes on from its cached keys and values") {
  for (const Family family : {Family::Mistral, Family::Qwen3}) {
    const TinyCheckpoint tiny({.family = family, .layers = 2, .window = 4});
    Pipeline pipeline = load(tiny.convert().model, {.stages = 2});
    const Tokens tokens = some_tokens(10);
    const Tensors prompt = pipeline.run(tiny.request({tokens.begin(), tokens.end() - 1}));
    const Tensor expected = reference_logits(tiny.model, tokens);
    const auto last = expected.values<float>().last(tiny_vocabulary);
    CHECK_LT(largest_gap(pipeline.run(tiny.request({tokens.back()}, prompt)).at("logits"),
                         Tensor::of<float>({1, 1, tiny_vocabulary}, {last.begin(), last.end()})),
             2e-4F);
  }
}

TEST_CASE("the context given at load chooses between LongRope's factors") {
  const TinyCheckpoint tiny({.family = Family::Phi3, .layers = 2, .rope = RopeScaling::LongRope});
  const Tokens tokens = some_tokens(24);
  const Tensor within_trained = reference_logits(tiny.model, tokens, 64);
  const Tensor beyond = reference_logits(tiny.model, tokens, 65);
  CHECK_GT(largest_gap(within_trained, beyond), 0.5F);
  CHECK_LT(largest_gap(tiny.logits(tokens, {.context = 64}), within_trained), 2e-4F);
  CHECK_LT(largest_gap(tiny.logits(tokens, {.context = 65}), beyond), 2e-4F);
}

TEST_CASE("a tiny model's logits depend on its rope, its window and its seed") {
  const Tokens tokens = some_tokens(24);
  const Tensor plain = reference_logits({.family = Family::Mistral}, tokens);
  for (TinyModel model : std::vector<TinyModel>{{.window = 23},
                                                {.rope = RopeScaling::Linear},
                                                {.rope = RopeScaling::Llama3},
                                                {.rope = RopeScaling::Yarn},
                                                {.seed = 2}}) {
    model.family = Family::Mistral;
    CHECK_GT(largest_gap(reference_logits(model, tokens), plain), 0.05F);
  }
}

TEST_CASE("a tiny model's greedy text is varied") {
  for (const bool is_tied : {false, true}) {
    Tokens tokens{'H', 'i'};
    while (tokens.size() < 24) {
      const Tensor logits = reference_logits({.is_tied = is_tied}, tokens);
      const auto last = logits.values<float>().last(tiny_vocabulary);
      tokens.push_back(std::ranges::max_element(last) - last.begin());
    }
    CHECK_GE(std::set(tokens.begin(), tokens.end()).size(), 16);
  }
}

}  // namespace
}  // namespace stagewise::test
