// What ONNX's conformance cases leave out: edges of the number ranges, and errors.

#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t smallest = std::numeric_limits<std::int64_t>::min();
constexpr float infinity = std::numeric_limits<float>::infinity();

Tensor zeros(const Shape& shape) {
  return {ElementType::Float32, shape};
}

TEST_CASE("integers too large for a double stay exact") {
  constexpr std::int64_t big = (std::int64_t{1} << 60) + 1;
  CHECK_RIGHT(evaluate_one("Add", {integers({big}), integers({2})}), integers({big + 2}));
  CHECK_RIGHT(evaluate_one("Abs", {integers({-big})}), integers({big}));
  CHECK_RIGHT(evaluate_one("ReduceMax", {integers({big - 1, big})}), integers({big}));
  CHECK_RIGHT(evaluate_one("Pow", {integers({3}), integers({39})}),
              integers({4052555153018976267}));
  CHECK_RIGHT(evaluate_one("Equal", {integers({big}), integers({big - 1})}),
              Tensor::of<bool>({1}, {false}));
}

TEST_CASE("no integer arithmetic traps") {
  CHECK_RIGHT(evaluate_one("Div", {integers({smallest, -7}), integers({-1, 2})}),
              integers({smallest, -3}));
  CHECK_RIGHT(evaluate_one("Mod", {integers({smallest, -7}), integers({-1, 2})}), integers({0, 1}));
  CHECK_REFUSED(evaluate_one("Div", {integers({1}), integers({0})}), "division by zero");
  CHECK_RIGHT(evaluate_one("Cast", {floats({1e30F, -1e30F, NAN, -2.9F})}, {{"to", 7}}),
              integers({largest, smallest, 0, -2}));
}

TEST_CASE("functions hold at extreme values") {
  CHECK_RIGHT(evaluate_one("Softplus", {floats({1000, -1000})}), floats({1000, 0}));
  CHECK_RIGHT(evaluate_one("Softmax", {floats({1000, 1000, -infinity})}), floats({0.5, 0.5, 0}));
  CHECK_RIGHT(evaluate_one("Relu", {floats({NAN, -1})}), floats({NAN, 0}));
  CHECK_RIGHT(evaluate_one("Max", {floats({NAN, 1}), floats({1, NAN})}), floats({NAN, NAN}));
  CHECK_RIGHT(evaluate_one("ReduceMax", {zeros({0})}), floats({-infinity}));
}

TEST_CASE("an operator means what it did in the model's opset") {
  CHECK_RIGHT(evaluate_one("Softmax", {zeros({1, 2, 2})}, {{"axis", 1}}, 12),
              Tensor::of({1, 2, 2}, std::vector(4, 0.25F)));
  CHECK_RIGHT(evaluate_one("Softmax", {zeros({1, 2, 2})}, {{"axis", 1}}, 13),
              Tensor::of({1, 2, 2}, std::vector(4, 0.5F)));
  CHECK_RIGHT(
      evaluate_one("Add", {zeros({2, 2}), floats({1, 2})}, {{"broadcast", 1}, {"axis", 0}}, 6),
      Tensor::of<float>({2, 2}, {1, 1, 2, 2}));
}

TEST_CASE("a sequence of no length ends in a state of zeros") {
  const Tensor one = Tensor::of<float>({1, 1, 1}, {1});
  Sketch sketch = single_operation(
      "RNN", {one, one, one, {}, Tensor::of<std::int32_t>({1}, {0}), one}, {{"hidden_size", 1}});
  sketch.graph.outputs = {sketch.extra_output()};
  CHECK_RIGHT(sketch.expected().begin()->second, zeros({1, 1, 1}));
}

TEST_CASE("slices and pads at their limits") {
  const Tensor values = floats({1, 2, 3, 4});
  CHECK_RIGHT(evaluate_one("Slice",
                           {values, integers({largest}), integers({smallest}), {}, integers({-2})}),
              floats({4, 2}));
  CHECK_RIGHT(evaluate_one("Slice", {values, integers({3}), integers({1})}), zeros({0}));
  CHECK_RIGHT(evaluate_one("Pad", {values, integers({-1, 2})}), floats({2, 3, 4, 0, 0}));
  CHECK_RIGHT(evaluate_one("Pad", {values, integers({2, 1})}, {{"mode", "wrap"}}),
              floats({3, 4, 1, 2, 3, 4, 1}));
}

TEST_CASE("rounding a pool's size up adds no window beyond the input") {
  const Attributes pool{{"kernel_shape", Integers{1}}, {"strides", Integers{2}}, {"ceil_mode", 1}};
  CHECK_RIGHT(evaluate_one("MaxPool", {Tensor::of<float>({1, 1, 2}, {1, 2})}, pool),
              Tensor::of<float>({1, 1, 1}, {1}));
}

TEST_CASE("inputs that do not fit name the node and the shapes") {
  CHECK_REFUSED(evaluate_one("Conv", {zeros({1, 64, 3, 3}), zeros({1, 128, 1, 1})}),
                R"(Conv "result": input has 64 channels, the weights expect 128)");
  CHECK_REFUSED(evaluate_one("Conv", {zeros({1, 1, 2, 2}), zeros({1, 1, 3, 3})}),
                "the window spans 3");
  CHECK_REFUSED(
      evaluate_one("Conv", {zeros({1, 1, 2}), zeros({1, 1, 1})}, {{"strides", Integers{0}}}),
      "strides must be");
  CHECK_REFUSED(evaluate_one("Add", {zeros({2}), zeros({3})}), "[2] and [3] do not broadcast");
  CHECK_REFUSED(evaluate_one("Add", {zeros({1}), integers({1})}), "input 1 is int64");
  CHECK_REFUSED(evaluate_one("Add", {zeros({1})}), "needs at least 2");
  CHECK_REFUSED(evaluate_one("Add", {Tensor(), zeros({1})}), "input 0 is missing");
  CHECK_REFUSED(evaluate_one("MatMul", {zeros({2, 3}), zeros({4, 5})}), "[2, 3] and [4, 5]");
  CHECK_REFUSED(evaluate_one("Reshape", {zeros({2, 3}), integers({4, -1})}), "[2, 3] to [4, -1]");
  CHECK_REFUSED(evaluate_one("Concat", {zeros({2, 3}), zeros({3, 3})}, {{"axis", 1}}),
                "cannot join");
  CHECK_REFUSED(evaluate_one("Gather", {zeros({2}), integers({-3})}), "index -3 is out of range");
  CHECK_REFUSED(evaluate_one("Transpose", {zeros({2, 2})}, {{"perm", Integers{0, 0}}}), "no order");
  CHECK_REFUSED(evaluate_one("Softmax", {zeros({2})}, {{"axis", 1.5F}}), "wrong kind");
  CHECK_REFUSED(evaluate_one("Pad", {zeros({2}), integers({1, 1})}, {{"mode", "odd"}}),
                "\"odd\" is not supported");
  CHECK_REFUSED(evaluate_one("Expand", {zeros({1}), integers({largest, largest})}), "too large");
  CHECK_REFUSED(evaluate_one("Relu", {zeros({1})}, {}, 1000), "opset 1000");
}

TEST_CASE("a region that is turned inside out has no samples, however large it is") {
  for (const float end : {-9.0F, -1e19F, -infinity}) {
    CHECK_RIGHT(evaluate_one("RoiAlign",
                             {Tensor::of<float>({1, 1, 1, 1}, {1}),
                              Tensor::of<float>({1, 4}, {0, 0, end, 1}), integers({0})},
                             {{"output_width", 3}}),
                zeros({1, 1, 1, 3}));
  }
}

TEST_CASE("a count in an attribute is checked before anything is computed from it") {
  const Tensor input = zeros({1, 2, 2});
  CHECK_REFUSED(evaluate_one("LRN", {input}, {{"size", smallest}}),
                "size is -9223372036854775808, but must be at least 1");
  CHECK_REFUSED(evaluate_one("Scan", {input}, {{"num_scan_inputs", smallest}}),
                "num_scan_inputs is -9223372036854775808, which does not suit its 1 inputs");
  CHECK_REFUSED(evaluate_one("ai.onnx.ml.TreeEnsemble", {input}, {{"n_targets", smallest}}, 5),
                "n_targets is -9223372036854775808, but must be from 1 to 16777216");
}

TEST_CASE("NaN is refused where processors would make different integers of it") {
  CHECK_REFUSED(evaluate_one("Resize", {zeros({0}), {}, floats({infinity})}),
                "a scale of inf is out of range");
  CHECK_REFUSED(
      evaluate_one("ai.onnx.ml.TreeEnsemble", {zeros({1, 1})},
                   {{"n_targets", 1}, {"tree_roots", Integers{0}}, {"nodes_modes", floats({NAN})}},
                   5),
      "mode nan is out of range");
}

}  // namespace
}  // namespace stagewise::test
