// Products by Winograd's inner product. The scalar routines use it on every x86 machine.
#include <hwy/targets.h>

#include <cmath>

#include "graph/tensor/strided.hpp"
#include "libpipeline/backends/cpu/schedule/dense_weights.hpp"
#include "tests/libpipeline/backends/cpu/tuned.hpp"

#if HWY_ARCH_X86

namespace stagewise::test {
namespace {

constexpr std::int64_t paired_side = 130;

/// Random floats, each changed by `change(value, row, column)`.
Tensor matrix_of(const Shape& shape, const std::function<float(float, int, int)>& change) {
  Tensor matrix = random_floats(shape, shape[0]);
  int place = 0;
  for (float& value : matrix.values<float>()) {
    value = change(value, static_cast<int>(place / shape[1]), static_cast<int>(place % shape[1]));
    ++place;
  }
  return matrix;
}

cpu::DenseWeights dense_weights_of(const Tensor& weights) {
  const cpu::Panels panels{weights.shape()[0], weights.shape()[1]};
  Tensor packed(ElementType::Float32, {cpu::DenseWeights::floats_for(panels)});
  panels.pack(weights.values<float>().data(), panels.columns, 1, nullptr,
              packed.values<float>().data());
  return {panels, packed};
}

bool is_paired(const Tensor& weights) {
  hwy::SetSupportedTargetsForTest(HWY_SCALAR);
  const bool result =
      dense_weights_of(weights).operands(0, nullptr, nullptr, nullptr).pairing != nullptr;
  hwy::SetSupportedTargetsForTest(0);
  return result;
}

Sketch paired_product(const Tensor& left, const Tensor& weights) {
  CHECK(is_paired(weights));
  Sketch model;
  model.output(model.add("MatMul", {model.input(left), model.constant(weights)}));
  return model;
}

TEST_CASE("only dense weights of some size are multiplied in pairs") {
  const auto pairs = [](const auto& change) {
    return is_paired(matrix_of({paired_side, paired_side}, change));
  };
  CHECK(pairs([](float value, int, int) { return value; }));
  CHECK_FALSE(is_paired(random_floats({400, 20}, 1)));
  CHECK_FALSE(pairs([](float value, int, int) { return std::round(value * 30'000); }));
  CHECK_FALSE(pairs([](float value, int row, int column) { return row <= column ? value : 0; }));
  CHECK_FALSE(pairs([](float, int row, int column) {
    return std::exp(-0.3F * static_cast<float>(std::abs(row - column)));
  }));
  for (const float odd : {infinity, std::nanf(""), 1e30F}) {
    CHECK_FALSE(pairs(
        [=](float value, int row, int column) { return row == 7 && column == 129 ? odd : value; }));
  }
}

TEST_CASE("pairs take every tile shape, depth and epilogue") {
  for (const auto [rows, depth, columns] :
       std::to_array<std::array<std::int64_t, 3>>({{1, 171, 96},
                                                   {2, 172, 97},
                                                   {3, 173, 113},
                                                   {9, 64, 257},
                                                   {13, 529, 100},
                                                   {15, 1100, 130},
                                                   {215, 300, 220}})) {
    Sketch model =
        paired_product(random_floats({rows, depth}, 1), random_floats({depth, columns}, 2));
    const auto biased = model.add("Add", {model.graph.outputs[0], model.weights({columns})});
    const auto sum = model.add("Add", {biased, model.input({rows, columns})});
    model.graph.outputs = {model.add(rows % 2 == 0 ? "Relu" : "LeakyRelu", {sum})};
    check_tuned(model);
  }
}

TEST_CASE("pairs read a convolution's window across slices of the depth") {
  Sketch model;
  model.output(model.add("Conv", {model.input({2, 134, 7, 9}), model.weights({200, 67, 3, 3})},
                         {{"group", 2}, {"strides", Integers{2, 2}}}));
  CHECK_EQ(implementations(model), "conv");
  check_tuned(model);
}

TEST_CASE("pairs keep their precision whatever the sizes of rows, columns and terms") {
  const auto size_of_row = [](int row) { return std::ldexp(1.0F, row * 12 - 84); };
  const auto size_of_term = [](int k) { return std::ldexp(1.0F, k % 7 * 5 - 15); };
  const auto size_of_column = [](int column) { return std::ldexp(1.0F, column % 5 * 12 - 24); };
  const Tensor left = matrix_of({15, paired_side}, [&](float value, int row, int k) {
    return (value + 1) * size_of_row(row) * size_of_term(k);
  });
  Sketch model = paired_product(
      left, matrix_of({paired_side, paired_side}, [&](float value, int k, int column) {
        return value * size_of_column(column) / size_of_term(k);
      }));
  // So that the tolerance of each result follows its own size.
  const Tensor sizes = matrix_of({15, paired_side}, [&](float, int row, int column) {
    return size_of_row(row) * size_of_column(column);
  });
  model.graph.outputs = {model.add("Div", {model.graph.outputs[0], model.input(sizes)})};
  check_tuned(model);
}

TEST_CASE(
    "in pairs, rows and columns of zeros give zeros, and what is not finite stays in its row") {
  const Tensor weights = matrix_of({600, paired_side}, [](float value, int k, int column) {
    return k == 4 || column % 9 == 0 ? 0 : value;
  });
  const std::array odd{0.0F, infinity, -infinity, std::nanf(""), 1e30F};
  const Tensor left = matrix_of({17, 600}, [&](float value, int row, int k) {
    if (row >= 12) {
      return k == 0 ? odd.at(row % 5) : value;
    }
    return row == 0 ? 0 : k == (row < 5 ? 599 : 4) && row < 10 ? odd.at(row % 5) : value;
  });
  Sketch model = paired_product(left, weights);
  const auto product = model.graph.outputs[0];
  model.graph.outputs = {model.add("Clip", {product, model.scalar(-30), model.scalar(30)}),
                         model.add("Equal", {product, model.scalar(0)})};
  check_tuned(model);
}

TEST_CASE("in pairs, a row's result is the same whatever other rows there are") {
  const Tensor left = random_floats({29, 700}, 1);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const cpu::DenseWeights weights = dense_weights_of(random_floats({700, paired_side}, 2));
    const cpu::Product product{.panels = weights.panels(),
                               .row_starts = offsets_of(Shape{29}, {700}),
                               .segments = {0},
                               .output_stride = paired_side};
    std::vector<float> together(29 * paired_side);
    std::vector<float> apart = together;
    product.run_rows(weights.operands(0, left.values<float>().data(), nullptr, together.data()),
                     {0, 29});
    for (std::int64_t row = 0; row < 29; ++row) {
      product.run_rows(
          weights.operands(0, left.values<float>().data(), nullptr, &apart[row * paired_side]),
          {row, row + 1});
    }
    CHECK(together == apart);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace stagewise::test

#endif
