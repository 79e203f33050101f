// The kernels that a language model's layer needs beside its products.

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("attention with a past, a window and a cap, for one new token and for several") {
  for (const std::int64_t steps : {1, 5}) {
    for (const Attributes& attributes :
         {Attributes{{"is_causal", 1}}, Attributes{{"softcap", 0.7F}},
          Attributes{{"left_window_size", 3}, {"right_window_size", 1}}}) {
      Sketch model(25);
      const auto heads = [&](std::int64_t count, std::int64_t tokens) {
        return model.input({2, count, tokens, 20});
      };
      model.output(model.add(
          "Attention",
          {heads(4, steps), heads(2, steps), heads(2, steps), {}, heads(2, 19), heads(2, 19)},
          attributes));
      model.output(model.extra_output());
      model.output(model.extra_output());
      CHECK_EQ(implementations(model), "attention");
      check_tuned(model);
    }
  }
}

TEST_CASE("rotary embedding of whole heads and of their starts, with and without positions") {
  for (const std::int64_t is_interleaved : {0, 1}) {
    Sketch model(23);
    const auto positions = model.input(Tensor::of<std::int64_t>({2, 3}, {4, 5, 6, 0, 8, 1}));
    model.output(model.add(
        "RotaryEmbedding",
        {model.input({2, 4, 3, 40}), model.weights({9, 20}), model.weights({9, 20}), positions},
        {{"interleaved", is_interleaved}}));
    model.output(model.add(
        "RotaryEmbedding",
        {model.input({2, 3, 48}), model.input({2, 3, 3}), model.input({2, 3, 3})},
        {{"interleaved", is_interleaved}, {"num_heads", 4}, {"rotary_embedding_dim", 6}}));
    CHECK_EQ(implementations(model), "rotary rotary");
    check_tuned(model);
  }
}

TEST_CASE("a cache grows and takes its new tokens in one kernel") {
  Sketch model(24);
  const auto longer =
      model.add("Pad", {model.input({2, 3, 4, 8}), model.list({0, 0, 0, 0, 0, 0, 2, 0})});
  model.output(model.add("TensorScatter",
                         {longer, model.input({2, 3, 2, 8}), model.input(integers({4, 1}))}));
  CHECK_EQ(implementations(model), "cache_update");
  check_tuned(model, {0, 0, 0});
}

TEST_CASE("RMS normalisation, as one operator and spelled out") {
  Sketch model(23);
  const auto x = model.input({3, 5, 70});
  model.output(model.add("RMSNormalization", {x, model.weights({70})}));
  const auto mean =
      model.add("ReduceMean", {model.add("Pow", {x, model.scalar(2)}), model.list({-1})});
  const auto root = model.add("Sqrt", {model.add("Add", {mean, model.scalar(0.01F)})});
  const auto normal = model.add("Mul", {x, model.add("Reciprocal", {root})});
  model.output(model.add("Mul", {model.weights({70}), normal}));
  CHECK_EQ(implementations(model), "layer_norm layer_norm");
  check_tuned(model);
}

}  // namespace
}  // namespace stagewise::test
