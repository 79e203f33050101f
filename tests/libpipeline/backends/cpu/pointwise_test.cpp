#include <cmath>

#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

/// Each element on its own, so that a large one excuses no error in a small one.
constexpr Tolerance each_element{.relative = 2e-5, .scaled = 0, .absolute = 5e-7};

Tensor all_magnitudes() {
  std::vector<float> values{0, -0.0F, infinity, -infinity, NAN, 88.5F, 89, 200, -87.5F, -103, -200};
  for (int step = -700; step < 700; ++step) {
    const auto magnitude = static_cast<float>(std::pow(1.13, step));
    values.insert(values.end(), {magnitude, -magnitude, static_cast<float>(step) / 100});
  }
  return floats(values);
}

TEST_CASE("activations, at all magnitudes, infinities and NaN") {
  const Tensor x = all_magnitudes();
  for (const char* const type :
       {"Abs", "Erf",        "Exp",  "Gelu",    "HardSigmoid", "HardSwish", "LeakyRelu",
        "Neg", "Reciprocal", "Relu", "Sigmoid", "Sqrt",        "Swish",     "Tanh",
        "Cos", "Elu",        "Log",  "Mish",    "Sin",         "Softplus"}) {
    check_tuned(type, {x}, {}, each_element);
    check_tuned(type, {random_floats({2, 3, 71, 53}, 1)}, {}, each_element);
  }
  check_tuned("Gelu", {x}, {{"approximate", "tanh"}}, each_element);
  check_tuned("LeakyRelu", {x}, {{"alpha", 3.0F}}, each_element);
}

TEST_CASE("small results keep their relative precision") {
  const Tensor x = floats({1e-20F, -1e-8F, 1e-4F, 0.2F, -0.3F, -20, -80});
  for (const char* const type :
       {"Elu", "Erf", "Exp", "Mish", "Sigmoid", "Sin", "Softplus", "Tanh"}) {
    check_tuned(type, {x}, {}, {.relative = 1e-5, .scaled = 0, .absolute = 0});
  }
}

TEST_CASE("sines and cosines of large angles") {
  Sketch model;
  const auto angles = model.add("Mul", {model.input({5000}), model.scalar(65'536)});
  model.output(model.add("Sin", {angles}));
  model.output(model.add("Cos", {angles}));
  check_tuned(model, {.relative = 0, .scaled = 0, .absolute = 1e-6});
}

TEST_CASE("clips and squares") {
  Sketch model;
  const auto x = model.input(all_magnitudes());
  model.output(model.add("Clip", {x, model.scalar(0), model.scalar(6)}));
  model.output(model.add("Clip", {x, {}, model.scalar(-1)}));
  model.output(model.add("Clip", {x, model.scalar(2), model.scalar(1)}));
  model.output(model.add("Pow", {x, model.scalar(2)}));
  check_tuned(model, each_element);
}

TEST_CASE("broadcast arithmetic") {
  const std::vector<std::pair<Shape, Shape>> pairs{{{}, {}},
                                                   {{37}, {}},
                                                   {{2, 5, 3, 7}, {2, 5, 3, 7}},
                                                   {{2, 5, 3, 7}, {5, 1, 1}},
                                                   {{2, 5, 3, 7}, {7}},
                                                   {{2, 5, 3, 7}, {3, 7}},
                                                   {{2, 5, 3, 7}, {2, 1, 3, 1}},
                                                   {{2, 5, 3, 7}, {5, 3, 7}},
                                                   {{1, 5, 1, 7}, {2, 1, 3, 1}},
                                                   {{3, 1}, {1, 19}},
                                                   {{70001}, {70001}},
                                                   {{31, 2501}, {2501}},
                                                   {{2, 1, 3, 7}, {3, 1}},
                                                   {{0, 3}, {3}}};
  for (const char* const type : {"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"}) {
    for (const auto& [one, other] : pairs) {
      check_tuned(type, {random_floats(one, 1), random_floats(other, 2)}, {}, each_element);
      check_tuned(type, {random_floats(other, 1), random_floats(one, 2)}, {}, each_element);
    }
    const Tensor odd = floats({0, 1, -1, infinity, -infinity, NAN});
    check_tuned(type, {odd, reshaped(odd, {6, 1})}, {}, each_element);
  }
}

struct Spelling {
  OperandIndex times(OperandIndex one, OperandIndex other) {
    return model.add("Mul", {one, other});
  }
  OperandIndex times(float number, OperandIndex other) {
    return times(model.scalar(number), other);
  }
  OperandIndex one_plus(const char* gate, OperandIndex argument) {
    return model.add("Add", {model.add(gate, {argument}), model.scalar(1)});
  }
  OperandIndex erf_gate(float divisor = 1.4142135F) {
    return one_plus("Erf", model.add("Div", {x, model.scalar(divisor)}));
  }
  OperandIndex tanh_gate(OperandIndex cube) {
    return one_plus("Tanh", times(0.7978846F, model.add("Add", {x, times(0.044715F, cube)})));
  }

  /// Checks the results, and returns the number of kernels.
  std::size_t finish(OperandIndex y) {
    model.output(y);
    check_tuned(model);
    return kernel_count(model);
  }

  Sketch model;
  OperandIndex x = model.add("MatMul", {model.input({5, 19}), model.weights({19, 23})});
};

TEST_CASE("activations that exporters spell out are fused") {
  Spelling s;
  OperandIndex y;
  SUBCASE("GELU, halved last") {
    y = s.times(0.5F, s.times(s.x, s.erf_gate()));
  }
  SUBCASE("GELU, halved first") {
    y = s.times(s.times(0.5F, s.x), s.erf_gate());
  }
  SUBCASE("GELU, with the gate halved") {
    y = s.times(s.x, s.times(0.5F, s.erf_gate()));
  }
  SUBCASE("tanh GELU, with a power") {
    y = s.times(s.times(0.5F, s.x), s.tanh_gate(s.model.add("Pow", {s.x, s.model.scalar(3)})));
  }
  SUBCASE("tanh GELU, with products") {
    y = s.times(s.times(0.5F, s.x), s.tanh_gate(s.times(s.x, s.times(s.x, s.x))));
  }
  SUBCASE("SiLU") {
    y = s.times(s.x, s.model.add("Sigmoid", {s.x}));
  }
  SUBCASE("quick GELU") {
    y = s.times(s.x, s.model.add("Sigmoid", {s.times(1.702F, s.x)}));
  }
  SUBCASE("hard swish") {
    y = s.times(s.model.add("HardSigmoid", {s.x}), s.x);
  }
  CHECK_EQ(s.finish(y), 1);
}

TEST_CASE("what only looks like an activation is left as it is") {
  Spelling s;
  OperandIndex y;
  SUBCASE("another constant") {
    y = s.times(0.5F, s.times(s.x, s.erf_gate(1.42F)));
  }
  SUBCASE("a part that is needed elsewhere") {
    const auto gate = s.erf_gate();
    s.model.output(gate);
    y = s.times(0.5F, s.times(s.x, gate));
  }
  SUBCASE("a constant that adds axes") {
    y = s.times(s.model.constant(Tensor::of<float>({1, 1, 1}, {0.5})), s.times(s.x, s.erf_gate()));
  }
  CHECK_GT(s.finish(y), 1);
}

}  // namespace
}  // namespace stagewise::test
