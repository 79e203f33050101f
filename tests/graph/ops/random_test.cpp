// The bounds are over six standard errors wide, so no draw without a seed will miss them.

#include <algorithm>
#include <numeric>

#include "graph/ops/reals.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

constexpr std::int64_t draws = 100'000;

void check_moments(const Tensor& tensor, ElementType type, double mean, double deviation) {
  REQUIRE_EQ(tensor.size(), draws);
  CHECK(tensor.type() == type);
  const Reals values = reals_of(tensor);
  const double found = std::reduce(values.begin(), values.end()) / draws;
  const double squares =
      std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / draws;
  CHECK_LT(std::abs(found - mean), 0.02 * deviation);
  CHECK_LT(std::abs(std::sqrt(squares - found * found) - deviation), 0.02 * deviation);
}

TEST_CASE("random operators have their stated type, shape and distribution") {
  const Integers shape{draws / 4, 4};
  const Tensor like(ElementType::Float64, shape);
  const Tensor normal =
      evaluate_one("RandomNormal", {}, {{"shape", shape}, {"mean", 3.0F}, {"scale", 2.0F}});
  CHECK(normal.shape() == shape);
  check_moments(normal, ElementType::Float32, 3, 2);
  const auto near =
      std::ranges::count_if(reals_of(normal), [](double x) { return std::abs(x - 3) < 2; });
  CHECK_LT(std::abs(static_cast<double>(near) / draws - 0.6827), 0.01);
  check_moments(evaluate_one("RandomNormalLike", {like}), ElementType::Float64, 0, 1);

  const Tensor uniform =
      evaluate_one("RandomUniform", {}, {{"shape", shape}, {"low", -2.0F}, {"high", 4.0F}});
  check_moments(uniform, ElementType::Float32, 1, std::sqrt(3));
  CHECK_GE(std::ranges::min(reals_of(uniform)), -2);
  check_moments(evaluate_one("RandomUniformLike", {like}, {{"dtype", std::int64_t{10}}}),
                ElementType::Float16, 0.5, std::sqrt(1.0 / 12));

  check_moments(evaluate_one("Bernoulli", {floats(std::vector(draws, 0.2F))}), ElementType::Float32,
                0.2, 0.4);
  const Tensor chances = Tensor::of<float>({1, 3}, {500, -INFINITY, 500 + std::log(3.0F)});
  check_moments(evaluate_one("Multinomial", {chances}, {{"sample_size", draws}}),
                ElementType::Int32, 1.5, std::sqrt(0.75));
}

TEST_CASE("random numbers are not folded, and differ from run to run unless there is a seed") {
  const Sketch free = single_operation("RandomUniform", {}, {{"shape", Integers{8}}});
  CHECK_EQ(free.simplified().operations.size(), 1);
  CHECK_NE(difference(free.expected(), free.expected()), "");
  const Sketch seeded =
      single_operation("RandomUniform", {}, {{"shape", Integers{8}}, {"seed", 5.0F}});
  CHECK_RIGHT(seeded.expected(), seeded.expected());
}

}  // namespace
}  // namespace stagewise::test
