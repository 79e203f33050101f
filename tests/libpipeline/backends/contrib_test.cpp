// ONNX Runtime's own operators, which we expand. It is the measure of their results.

#include <algorithm>
#include <random>

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"

namespace stagewise::test {
namespace {

using Int = std::int64_t;

Tensor real(const Shape& shape) {
  static unsigned seed = 0;
  return random_floats(shape, ++seed);
}

/// From 0 to below `end`.
Tensor whole(const Shape& shape, Int end, ElementType type) {
  Integers values(element_count(shape));
  std::mt19937 random(values.size() + end);
  std::ranges::generate(values, [&] { return random() % end; });
  return converted(Tensor::of(shape, values), type);
}

Tensor bytes(const Shape& shape, Int end = 256) {
  return whole(shape, end, ElementType::UInt8);
}

Tensor ints(const Shape& shape, const std::vector<std::int32_t>& values) {
  return Tensor::of(shape, values);
}

Tensor scale(float value) {
  return Tensor::of<float>({}, {value});
}

Tensor zero(std::uint8_t value) {
  return Tensor::of<std::uint8_t>({}, {value});
}

struct Case {
  std::string type;
  /// The first is the request's and the others are constants. No tensor is one that is left out.
  std::vector<Tensor> inputs;
  Attributes attributes;
  /// The outputs that are read, beside the first.
  std::set<std::size_t> more_outputs;

  Sketch sketch() const {
    Sketch model(17);
    std::vector operands{model.input("x", inputs[0])};
    for (const Tensor& input : std::span(inputs).subspan(1)) {
      operands.push_back(input ? model.constant(input) : OperandIndex());
    }
    const std::string domain = type == "SimplifiedLayerNormalization" ? "" : "com.microsoft.";
    model.output(model.named("y", domain + type, operands, attributes));
    for (std::size_t output = 1; !more_outputs.empty() && output <= *more_outputs.rbegin();
         ++output) {
      const OperandIndex extra = model.extra_output();
      more_outputs.contains(output) ? model.output(extra) : model.graph.names[extra].clear();
    }
    return model;
  }
};

std::vector<Case> fused_cases() {
  using Numbers = std::vector<float>;
  const Tensor image = real({2, 3, 5, 5});
  const Tensor filters = real({4, 3, 3, 3});
  return {
      {"Gelu", {real({2, 9})}},
      {"BiasGelu", {real({2, 9}), real({9})}},
      {"FastGelu", {real({2, 9})}},
      {"FastGelu", {real({2, 9}), real({9})}},
      {"QuickGelu", {real({2, 9})}},
      {"QuickGelu", {real({2, 9})}, {{"alpha", 1.F}}},
      {"FusedConv", {image, filters}, {{"activation", "Relu"}, {"strides", Integers{2, 1}}}},
      {"FusedConv",
       {real({2, 3, 5}), real({4, 3, 3}), real({4}), real({2, 4, 3})},
       {{"activation", "Clip"}, {"activation_params", Numbers{-0.5, 1}}}},
      {"FusedConv",
       {image, filters, real({4})},
       {{"activation", "HardSigmoid"}, {"activation_params", Numbers{0.3, 0.4}}}},
      {"FusedGemm",
       {real({2, 3}), real({4, 3}), real({4})},
       {{"transB", Int{1}}, {"activation", "LeakyRelu"}, {"activation_alpha", 0.3F}}},
      {"FusedMatMul",
       {real({2, 4, 3}), real({5, 4})},
       {{"transA", Int{1}}, {"transB", Int{1}}, {"alpha", 0.5F}}},
      {"FusedMatMul",
       {real({3, 2, 6, 4}), real({5, 2, 6, 4})},
       {{"transBatchA", Int{1}}, {"transBatchB", Int{1}}, {"transB", Int{1}}}},
  };
}

std::vector<Case> normalisation_cases() {
  const Tensor x = real({2, 3, 8});
  const Tensor line = real({8});
  const Tensor ids = ints({2, 3}, {4, 0, 2, 1, 1, 3});
  const Tensor mask = ints({2, 3}, {1, 1, 0, 1, 0, 0});
  const Tensor words = real({5, 8});
  return {
      {"QEmbedLayerNormalization",
       {ids, mask, bytes({5, 8}), bytes({4, 8}), bytes({2, 8}), bytes({8}), bytes({8}, 200), mask,
        scale(0.01), scale(0.02), scale(0.03), scale(0.04), scale(0.05), zero(90), zero(100),
        zero(110), zero(120), zero(130)},
       {},
       {1}},
      {"SkipLayerNormalization", {x, real({2, 3, 8}), line}},
      {"SkipLayerNormalization",
       {x, real({3, 8}), line, real({8}), real({8})},
       {{"epsilon", 0.1F}},
       {3}},
      {"SkipSimplifiedLayerNormalization",
       {x, real({2, 3, 8}), line, real({8})},
       {{"epsilon", 0.1F}},
       {3}},
      {"SimplifiedLayerNormalization", {x, real({3, 8})}, {{"axis", Int{1}}, {"epsilon", 0.1F}}},
      {"EmbedLayerNormalization", {ids, {}, words, real({4, 8}), {}, line, real({8})}, {}, {1}},
      {"EmbedLayerNormalization",
       {ids, mask, words, real({5, 8}), real({2, 8}), line, real({8}), mask,
        ints({1, 3}, {4, 2, 0})},
       {},
       {1, 2}},
  };
}

std::vector<Case> attention_cases() {
  const Attributes heads{{"num_heads", Int{2}}};
  const Tensor x = real({2, 3, 8});
  std::vector<Case> cases{
      {"Attention",
       {x, real({8, 24}), real({24})},
       {{"num_heads", Int{2}}, {"unidirectional", Int{1}}, {"scale", 0.7F}}},
      {"Attention",
       {x, real({8, 14}), real({14}), {}, {}, real({1, 2, 3, 3})},
       {{"num_heads", Int{2}}, {"qkv_hidden_sizes", Integers{4, 4, 6}}}},
      {"MultiHeadAttention",
       {x, real({2, 5, 8}), real({2, 5, 4}), real({20}), {}, real({2, 2, 3, 5})},
       heads},
      {"QAttention",
       {bytes({2, 3, 8}), bytes({8, 24}, 100), real({24}), scale(0.01), scale(0.01),
        ints({2}, {3, 2}), zero(120), zero(50)},
       heads},
  };
  for (const Tensor& mask :
       {ints({2}, {3, 2}), ints({4}, {3, 2, 1, 0}), ints({2, 3}, {1, 0, 1, 1, 1, 0}),
        ints({2, 3, 3}, {1, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0, 1, 0, 1, 0, 0})}) {
    cases.push_back({"Attention", {x, real({8, 24}), real({24}), mask}, heads});
    cases.push_back({"MultiHeadAttention", {x, real({2, 3, 8}), real({2, 3, 8}), {}, mask}, heads});
  }
  cases.erase(cases.end() - 5);  // MultiHeadAttention takes no starts.
  return cases;
}

std::vector<Case> decoder_cases() {
  const Attributes heads{{"num_heads", Int{2}}};
  const Tensor x = real({2, 3, 8});
  const Tensor positions = whole({2, 3}, 9, ElementType::Int64);
  return {
      {"Attention",
       {x, real({8, 24}), real({24}), {}, real({2, 2, 2, 5, 4})},
       {{"num_heads", Int{2}}, {"unidirectional", Int{1}}},
       {1}},
      {"QAttention",
       {bytes({2, 3, 8}),
        bytes({8, 24}, 100),
        real({24}),
        scale(0.01),
        scale(0.01),
        {},
        zero(120),
        zero(50),
        real({2, 2, 2, 5, 4})},
       {{"num_heads", Int{2}}, {"unidirectional", Int{1}}},
       {1}},
      {"MultiHeadAttention",
       {x,
        real({2, 3, 8}),
        real({2, 3, 8}),
        real({24}),
        whole({2, 8}, 2, ElementType::Int32),
        {},
        real({2, 2, 5, 4}),
        real({2, 2, 5, 4})},
       heads,
       {1, 2}},
      {"MultiHeadAttention",
       {x, real({2, 3, 8}), real({2, 3, 8})},
       {{"num_heads", Int{2}}, {"unidirectional", Int{1}}}},
      {"MultiHeadAttention", {x, real({2, 2, 5, 4}), real({2, 2, 5, 4})}, heads},
      {"RotaryEmbedding", {x, positions, real({9, 2}), real({9, 2})}},
      {"RotaryEmbedding",
       {x, integers({4}), real({9, 2}), real({9, 2})},
       {{"interleaved", Int{1}}}},
      {"RotaryEmbedding",
       {real({2, 2, 3, 8}), positions, real({9, 2}), real({9, 2})},
       {{"num_heads", Int{2}}, {"rotary_embedding_dim", Int{4}}}},
  };
}

std::vector<Case> quantised_cases() {
  const Tensor x = bytes({1, 2, 4, 4});
  const Tensor in = scale(0.0213);
  const Tensor out = scale(0.0371);
  const Tensor matrix = bytes({6, 5}, 100);
  const Tensor scales = floats({0.01, 0.02, 0.03, 0.04, 0.05});
  return {
      {"QLinearAdd", {x, in, zero(100), bytes({4}), out, zero(90), out, zero(80)}},
      {"QLinearMul", {x, in, zero(0), bytes({4}), out, zero(90), scale(0.171), zero(30)}},
      {"QLinearSigmoid", {x, in, zero(100), scale(0.0041), zero(0)}},
      {"QLinearLeakyRelu", {x, in, zero(100), out, zero(80)}, {{"alpha", 0.2F}}},
      {"QLinearGlobalAveragePool", {x, in, zero(100), out, zero(80)}},
      {"QLinearAveragePool", {x, in, zero(100), out, zero(80)}, {{"kernel_shape", Integers{2, 3}}}},
      {"QLinearGlobalAveragePool", {x, in, zero(100), out, zero(80)}, {{"channels_last", Int{1}}}},
      {"QLinearConcat", {out, zero(80), x, in, zero(100), x, out, zero(70)}, {{"axis", Int{1}}}},
      {"QLinearSoftmax",
       {x, in, zero(100), scale(0x1p-8), zero(0)},
       {{"axis", Int{-1}}, {"opset", Int{13}}}},
      {"QLinearWhere",
       {whole({4}, 2, ElementType::Bool), x, in, zero(100), bytes({4, 1}), out, zero(3),
        scale(0.05), zero(50)}},
      {"QLinearConv",
       {x, in, zero(100), bytes({3, 4, 2, 2}, 100), in, zero(50), scale(0.171), zero(128)},
       {{"channels_last", Int{1}}}},
      {"QuantizeLinear", {real({3, 4}), in, zero(100)}},
      {"DequantizeLinear", {x, in, zero(100)}},
      {"QGemm",
       {bytes({3, 6}), in, zero(100), matrix, scales, bytes({5}, 60),
        whole({5}, 999, ElementType::Int32)},
       {{"alpha", 0.5F}}},
      {"QGemm",
       {bytes({3, 5}), in, zero(100), matrix, out, zero(50), {}, scale(0.171), zero(128)},
       {{"transB", Int{1}}}},
      {"MatMulIntegerToFloat",
       {bytes({2, 3, 6}), matrix, in, scales, zero(100), bytes({5}, 60), real({5})}},
      {"DynamicQuantizeMatMul", {real({2, 3, 6}), matrix, in, zero(50), real({5})}},
      {"DynamicQuantizeMatMul", {real({3, 6}), whole({6, 5}, 60, ElementType::Int8), scales}},
  };
}

Case packed_product(Int bits, Int block, const Tensor& zeros = {}) {
  const Int blocks = (80 + block - 1) / block;
  return {"MatMulNBits",
          {real({2, 3, 80}),
           bytes({5, blocks, block * bits / 8}),
           real({5, blocks}),
           zeros,
           {},
           real({5})},
          {{"K", Int{80}}, {"N", Int{5}}, {"bits", bits}, {"block_size", block}}};
}

std::vector<Case> packed_cases() {
  std::vector<Case> cases{packed_product(2, 32),
                          packed_product(4, 16),
                          packed_product(8, 128),
                          packed_product(4, 32, bytes({5, 2})),
                          packed_product(8, 32, bytes({5, 3})),
                          packed_product(4, 32, real({5, 3}))};
  for (const Int kind : {0, 1}) {
    cases.push_back(
        {"MatMulBnb4",
         {real({3, 21}), bytes({53}), real({7})},
         {{"K", Int{21}}, {"N", Int{5}}, {"block_size", Int{16}}, {"quant_type", kind}}});
  }
  return cases;
}

TEST_SUITE("ort") {
  TEST_CASE("ONNX Runtime's own operators give its results without it") {
    if (!backend_under_test()) {
      return;
    }
    for (const auto family : {fused_cases, normalisation_cases, attention_cases, decoder_cases,
                              quantised_cases, packed_cases}) {
      int number = 0;
      for (const Case& one : family()) {
        ++number;
        INFO(one.type, ", case ", number);
        const Sketch model = one.sketch();
        Pipeline theirs = load_sketch(model, {.backends = {"ort"}});
        CHECK_EQ(stages_of(theirs), "ort:y");
        CHECK_RIGHT(load_sketch(model).run(model.request), theirs.run(model.request));
      }
    }
  }
}

TEST_CASE("packed weights that do not fit their attributes are refused before they are read") {
  const auto refusal = [](std::size_t input, const Tensor& wrong) {
    Case product = packed_product(4, 32);
    product.inputs[input] = wrong;
    return error_of([&] { load_sketch(product.sketch()); });
  };
  CHECK_CONTAINS(
      refusal(1, bytes({5, 3, 15})),
      "MatMulNBits \"y\": its weights have 225 elements, but its attributes call for 240");
  CHECK_CONTAINS(refusal(1, real({5, 3, 16})), "must be uint8");
  CHECK_CONTAINS(refusal(2, real({14})), "its scales have 14");
  CHECK_CONTAINS(refusal(3, bytes({8})), "its zero points have 8");
  CHECK_CONTAINS(refusal(4, ints({1}, {0})), "its g_idx have 1");
  CHECK_REFUSED(load_sketch(packed_product(3, 32).sketch()), "bits is 3");
  CHECK_REFUSED(load_sketch(packed_product(4, 24).sketch()), "block_size is 24");
}

TEST_CASE("an input or an output that an expansion lacks is refused by name") {
  const Tensor x = real({1, 3, 8});
  const Case beams{
      "MultiHeadAttention", {x, x, x, {}, {}, {}, {}, {}, ints({1}, {1})}, {{"num_heads", Int{2}}}};
  CHECK_REFUSED(load_sketch(beams.sketch()), "its input past_sequence_length is not supported");
  const Case lists{"Attention",
                   {x, real({8, 24}), real({24}), ints({5}, {3, 0, 3, 0, 3})},
                   {{"num_heads", Int{2}}}};
  CHECK_REFUSED(load_sketch(lists.sketch()), "do not broadcast");
  const Case scores{"MultiHeadAttention", {x, x, x}, {{"num_heads", Int{2}}}, {3}};
  CHECK_REFUSED(load_sketch(scores.sketch()), "its output 3 is not supported");
}

}  // namespace
}  // namespace stagewise::test
