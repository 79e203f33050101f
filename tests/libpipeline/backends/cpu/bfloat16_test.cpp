#include <algorithm>
#include <cmath>

#include "libpipeline/backends/cpu/simd/narrowing.hpp"
#include "libpipeline/backends/cpu/simd/tile.hpp"
#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

constexpr Tuning in_bfloat16{.precision = Precision::BFloat16};

/// Random numbers that bfloat16 holds exactly, so that only the sums round.
Tensor representable(const Shape& shape, unsigned seed) {
  return converted(converted(random_floats(shape, seed), ElementType::BFloat16),
                   ElementType::Float32);
}

Sketch product(const std::string& type, const Shape& input, const Shape& weights,
               const Attributes& attributes = {}) {
  Sketch model;
  const auto x = model.input(representable(input, 1));
  const auto y = model.add(type, {x, model.constant(representable(weights, 2))}, attributes);
  model.output(model.add("LeakyRelu", {model.add("Add", {y, model.scalar(0.123F)})}));
  return model;
}

TEST_CASE("products in bfloat16 lose nothing but their factors' last bits") {
  const Attributes padded{{"pads", Integers{1, 2, 0, 1}}, {"strides", Integers{2, 1}}};
  for (const Sketch& model :
       {product("MatMul", {2, 13, 38}, {38, 71}), product("MatMul", {3, 9000}, {9000, 70}),
        product("Gemm", {10, 3}, {19, 10},
                {{"transA", std::int64_t{1}}, {"transB", std::int64_t{1}}}),
        product("Conv", {2, 6, 9, 14}, {21, 6, 3, 3}, padded),
        product("Conv", {1, 40, 40, 40}, {9, 40, 1, 1}),
        product("ConvTranspose", {1, 12, 5, 6}, {12, 5, 3, 2}, {{"group", 2}}),
        product("Conv", {1, 12, 20}, {9, 4, 3}, {{"group", 3}, {"dilations", Integers{2}}})}) {
    CHECK_CONTAINS(implementations(model, in_bfloat16), "_bf16");
    check_tuned(model, {.relative = 1e-5, .scaled = 1e-5}, in_bfloat16);
  }
}

TEST_CASE("attention rounds its factors and its weights, for any number of keys") {
  for (const std::int64_t keys : {1, 37, 64}) {
    const Sketch model =
        single_operation("Attention",
                         {random_floats({2, 3, 29, 18}, 1), random_floats({2, 3, keys, 18}, 2),
                          random_floats({2, 3, keys, 7}, 3)},
                         {{"is_causal", std::int64_t{1}}}, 23);
    const bool has_dot_product = cpu::bfloat16_tile_routines().left_per_word > 1;
    CHECK_EQ(implementations(model, in_bfloat16), has_dot_product ? "attention_bf16" : "attention");
    CHECK_CONTAINS(implementations(model, in_bfloat16), "_bf16");
    check_tuned(model, {.relative = 0, .scaled = 1.0 / 128}, in_bfloat16);
  }
}

TEST_CASE("an odd depth and large tiles of Winograd stay in float32") {
  const Sketch odd = product("Conv", {1, 3, 9, 9}, {8, 3, 2, 2});
  CHECK_EQ(implementations(odd, in_bfloat16), "conv");
  const Sketch large = product("Conv", {1, 128, 18, 18}, {128, 128, 3, 3});
  CHECK_EQ(implementations(large, in_bfloat16), "winograd_4x4");
  check_tuned(large, {.relative = 1e-5, .scaled = 1e-5}, in_bfloat16);
}

TEST_CASE("small tiles of Winograd round their transformed factors, and keep infinities in place") {
  for (const std::int64_t filters : {200, 71}) {
    Sketch model =
        product("Conv", {2, 254, 7, 7}, {filters, 254, 3, 3}, {{"pads", Integers{1, 1, 1, 1}}});
    model.request.begin()->second.values<float>()[9] = infinity;
    CHECK(implementations(model, in_bfloat16).starts_with("winograd"));
    CHECK_CONTAINS(implementations(model, in_bfloat16), "_bf16");
    check_tuned(model, {.relative = 0, .scaled = 1.0 / 128}, in_bfloat16);
  }
}

TEST_CASE("any factors are rounded to 8 bits, also within a chain") {
  Sketch model;
  auto y = model.add("Conv", {model.input({1, 4, 36, 36}), model.weights({80, 4, 1, 1})});
  y = model.add("Conv", {y, model.weights({80, 1, 3, 3})}, {{"group", 80}});
  model.output(model.add("Conv", {y, model.weights({6, 80, 1, 1})}));
  CHECK_CONTAINS(implementations(model, in_bfloat16), "_bf16");
  check_tuned(model, {.relative = 0, .scaled = 1.0 / 128}, in_bfloat16);
}

TEST_CASE("rounding to bfloat16 is to the nearest even, and keeps what is not finite") {
  const float most = std::numeric_limits<float>::max();
  const std::vector<float> numbers{1 + 1.0F / 256,
                                   1 + 3.0F / 256,
                                   -1.00391F,
                                   most,
                                   -most * 2,
                                   -0.0F,
                                   std::bit_cast<float>(0x7F800001),
                                   1e-40F,
                                   -3,
                                   std::nanf("")};
  std::vector<float> pairs(numbers.size() / 2);
  cpu::narrowing_routines().to_bfloat16(numbers.data(), pairs.data(), std::ssize(numbers));
  const Tensor rounded = Tensor::borrow(ElementType::BFloat16, {std::ssize(numbers)}, pairs.data());
  const Tensor expected = converted(floats(numbers), ElementType::BFloat16);
  CHECK_RIGHT(converted(rounded, ElementType::Float32), converted(expected, ElementType::Float32),
              {0, 0, 0});

  // Whole vectors, in place.
  std::vector<float> many = to_vector<float>(random_floats({102}, 1));
  std::ranges::replace_copy(numbers, many.begin(), 1e-40F, 0.0F);
  const Tensor wanted =
      converted(converted(floats(many), ElementType::BFloat16), ElementType::Float32);
  cpu::narrowing_routines().to_bfloat16(many.data(), many.data(), std::ssize(many));
  CHECK_RIGHT(
      converted(Tensor::borrow(ElementType::BFloat16, {102}, many.data()), ElementType::Float32),
      wanted, {0, 0, 0});
}

}  // namespace
}  // namespace stagewise::test
