// Pools, reductions, softmax and layer norm.

#include <cmath>

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

Tensor with_element(const Shape& shape, std::size_t place, float value) {
  Tensor tensor = random_floats(shape, 1);
  tensor.values<float>()[place] = value;
  return tensor;
}

TEST_CASE("pooling") {
  const std::vector<Attributes> windows{
      {{"kernel_shape", Integers{3, 3}},
       {"strides", Integers{2, 2}},
       {"pads", Integers{1, 1, 1, 1}}},
      {{"kernel_shape", Integers{2, 3}}, {"strides", Integers{2, 2}}, {"ceil_mode", 1}},
      {{"kernel_shape", Integers{3, 3}},
       {"strides", Integers{3, 3}},
       {"ceil_mode", 1},
       {"pads", Integers{1, 0, 1, 2}},
       {"count_include_pad", 1}},
      {{"kernel_shape", Integers{2, 2}}, {"dilations", Integers{2, 3}}, {"auto_pad", "SAME_LOWER"}},
  };
  for (const char* const type : {"MaxPool", "AveragePool"}) {
    for (const Attributes& window : windows) {
      for (const std::int64_t channels : {1, 5, 16, 37}) {
        check_tuned(type, {with_element({2, channels, 9, 10}, 14, NAN)}, window);
      }
    }
    check_tuned(type, {random_floats({1, 24, 41, 43}, 1)}, windows[0]);
    check_tuned(type, {random_floats({2, 9, 17}, 1)}, {{"kernel_shape", Integers{4}}});
    check_tuned(type, {random_floats({1, 2, 3, 4, 5}, 1)}, {{"kernel_shape", Integers{2, 2, 2}}});
  }
}

TEST_CASE("pooling of volumes") {
  for (const char* const type : {"MaxPool", "AveragePool"}) {
    Attributes attributes{{"kernel_shape", Integers{3, 2, 3}},
                          {"strides", Integers{2, 1, 2}},
                          {"pads", Integers{1, 0, 2, 2, 1, 0}},
                          {"dilations", Integers{2, 1, 1}}};
    for (const std::int64_t counts_padding : {0, 1}) {
      attributes.set("count_include_pad", counts_padding);
      const Sketch model = single_operation(type, {random_floats({2, 19, 7, 5, 6}, 1)}, attributes);
      CHECK_EQ(implementations(model), "pool");
      check_tuned(model);
    }
  }
}

TEST_CASE("reductions over every set of axes") {
  for (const char* const type : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    for (unsigned chosen = 0; chosen < 16; ++chosen) {
      Integers axes{0, 1, 2, 3};
      std::erase_if(axes, [&](auto axis) { return (chosen >> axis & 1U) == 0; });
      INFO("axes ", list_to_string(axes));
      for (const std::int64_t keep : {0, 1}) {
        for (const Shape& shape : {Shape{2, 19, 3, 5}, Shape{1, 3, 1, 35}, Shape{2, 0, 3, 1}}) {
          check_tuned(type, {random_floats(shape, 1), integers(axes)}, {{"keepdims", keep}},
                      {.relative = 1e-5, .scaled = 2e-6, .absolute = 2e-6});
        }
      }
    }
    for (const float odd : {NAN, infinity, -infinity}) {
      check_tuned(type, {with_element({3, 21}, 20, odd), integers({0})});
      check_tuned(type, {with_element({3, 21}, 20, odd), integers({1})});
    }
  }
  check_tuned("GlobalAveragePool", {random_floats({2, 70, 31, 31}, 1)});
  check_tuned("GlobalMaxPool", {random_floats({2, 70, 9}, 1)});
}

TEST_CASE("a long sum does not drift") {
  const Tensor tenths = Tensor::of({1'000'000, 2}, std::vector(2'000'000, 0.1F));
  check_tuned("ReduceMean", {tenths, integers({0})}, {}, {.relative = 1e-4, .scaled = 0});
  check_tuned("ReduceMean", {tenths}, {}, {.relative = 1e-4, .scaled = 0});
}

TEST_CASE("softmax") {
  for (const char* const type : {"Softmax", "LogSoftmax"}) {
    for (const std::int64_t length : {1, 3, 16, 35, 1001}) {
      check_tuned(type, {random_floats({37, length}, 1)});
    }
    for (const std::int64_t axis : {0, 1, 2}) {
      check_tuned(type, {random_floats({2, 9, 5, 7}, 1)}, {{"axis", axis}});
      check_tuned(single_operation(type, {random_floats({2, 9, 5, 7}, 1)}, {{"axis", axis}}, 11));
    }
    for (const float odd : {NAN, infinity, -infinity, 1e4F, -3e38F}) {
      check_tuned(type, {with_element({2, 19}, 18, odd)});
    }
    check_tuned(type, {floats({-infinity, -infinity})});
  }
}

TEST_CASE("layer norm") {
  for (const std::int64_t length : {1, 7, 16, 385}) {
    check_tuned("LayerNormalization", {random_floats({3, 31, length}, 1),
                                       random_floats({length}, 2), random_floats({length}, 3)});
  }
  const Tensor x = random_floats({2, 5, 7}, 1);
  check_tuned("LayerNormalization", {x, random_floats({5, 7}, 2)},
              {{"axis", 1}, {"epsilon", 0.5F}});
  check_tuned("LayerNormalization", {x, random_floats({7}, 2)}, {{"axis", 1}});
  check_tuned("LayerNormalization", {x, random_floats({5, 1}, 2)});
}

TEST_CASE("a layer norm that is spelled out is one kernel, if its parts are what they seem") {
  const auto spelled_out = [](std::int64_t axis, const Shape& scale) {
    Sketch model(11);
    const auto x = model.input({2, 7, 7});
    const auto mean = [&](OperandIndex values) {
      return model.add("ReduceMean", {values}, {{"axes", Integers{axis}}});
    };
    const auto deviation = model.add("Sub", {x, mean(x)});
    const auto variance = mean(model.add("Pow", {deviation, model.scalar(2)}));
    const auto spread = model.add("Sqrt", {model.add("Add", {variance, model.scalar(0.01F)})});
    const auto scaled =
        model.add("Mul", {model.add("Div", {deviation, spread}), model.weights(scale)});
    model.output(model.add("Add", {scaled, model.weights({7})}));
    check_tuned(model);
    return kernel_count(model);
  };
  CHECK_EQ(spelled_out(-1, {7}), 1);
  CHECK_EQ(spelled_out(2, {1, 1, 7}), 1);
  CHECK_EQ(spelled_out(-1, {7, 1}), 1);
  CHECK_GT(spelled_out(1, {7}), 1);
}

}  // namespace
}  // namespace stagewise::test
