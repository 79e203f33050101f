#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

/// With the right factor both as a constant and as an input.
void check_product(const std::string& type, const Shape& left, const Shape& right,
                   const Attributes& attributes = {}, const std::optional<Shape>& addend = {}) {
  for (const bool is_constant : {true, false}) {
    INFO("right factor ", to_string(right), ", constant ", is_constant);
    Sketch model;
    std::vector operands{model.input(left),
                         is_constant ? model.weights(right) : model.input(right)};
    if (addend) {
      operands.push_back(model.weights(*addend));
    }
    model.output(model.add(type, operands, attributes));
    check_tuned(model);
  }
}

TEST_CASE("products of every tile shape") {
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const std::int64_t columns : {1, 2, 3, 8, 15, 16, 17, 33, 48, 64, 65}) {
      check_product("MatMul", {rows, 11}, {11, columns});
    }
  }
}

TEST_CASE("products of several blocks, shared among threads") {
  check_product("MatMul", {37, 301}, {301, 419});
  check_product("MatMul", {419, 67}, {67, 21});
  check_product("MatMul", {7, 4201}, {4201, 35});
}

TEST_CASE("batched, broadcast, vector and empty products") {
  check_product("MatMul", {2, 3, 5, 7}, {7, 9});
  check_product("MatMul", {12, 33, 32}, {12, 32, 33});
  check_product("MatMul", {2, 1, 5, 7}, {3, 7, 9});
  check_product("MatMul", {5, 7}, {2, 7, 1});
  check_product("MatMul", {7}, {7, 9});
  check_product("MatMul", {2, 5, 7}, {7});
  check_product("MatMul", {7}, {7});
  check_product("MatMul", {3, 0}, {0, 5});
  check_product("MatMul", {0, 3}, {3, 5});
}

TEST_CASE("an Einsum is a product where it can be") {
  for (const auto& [equation, left, right, kernel] :
       std::vector<std::tuple<std::string, Shape, Shape, std::string>>{
           {"bqhd,bkhd->bhqk", {2, 7, 3, 5}, {2, 9, 3, 5}, "einsum"},
           {"bchw,bqc->bqwh", {2, 6, 4, 5}, {2, 3, 6}, "einsum"},
           {"...ij,...jk", {2, 3, 4}, {2, 4, 5}, "einsum"},
           {"ijk,kj->i", {3, 4, 5}, {5, 4}, "einsum"},
           {"i,j->ji", {3}, {4}, "einsum"},
           {"ii,ij->j", {3, 3}, {3, 4}, "plain"},
           {"ij,jk->k", {2, 3}, {3, 4}, "plain"},
           {"bij,bjk->bik", {1, 2, 3}, {2, 3, 4}, "plain"},
           {"ij,jk", {2, 0}, {0, 3}, "plain"}}) {
    INFO(equation);
    const Sketch model = single_operation(
        "Einsum", {random_floats(left, 1), random_floats(right, 2)}, {{"equation", equation}});
    CHECK_EQ(implementations(model), kernel);
    check_tuned(model);
  }
}

TEST_CASE("Gemm") {
  for (const std::int64_t left : {0, 1}) {
    for (const std::int64_t right : {0, 1}) {
      const Attributes attributes{
          {"transA", left}, {"transB", right}, {"alpha", 0.5F}, {"beta", -2.0F}};
      for (const Shape& addend : {Shape{}, Shape{19}, Shape{5, 1}, Shape{5, 19}}) {
        check_product("Gemm", left != 0 ? Shape{7, 5} : Shape{5, 7},
                      right != 0 ? Shape{19, 7} : Shape{7, 19}, attributes, addend);
      }
    }
  }
}

TEST_CASE("Gemm takes a batch from opset 29 on") {
  const Tensor left = random_floats({2, 7, 5}, 1);
  const Tensor right = random_floats({7, 3}, 2);
  const Sketch model = single_operation("Gemm", {left, right}, {{"transA", 1}}, 29);
  const Tensor turned = evaluate_one("Transpose", {left}, {{"perm", Integers{0, 2, 1}}});
  CHECK_RIGHT(model.expected().at("result"), evaluate_one("MatMul", {turned, right}));
  check_tuned(model);
}

TEST_CASE("bias, residual and activation are one kernel with the product") {
  Sketch model;
  auto y = model.add("MatMul", {model.input({2, 9, 13}), model.weights({13, 21})});
  y = model.add("Add", {model.add("Add", {model.weights({21}), y}), model.input({2, 9, 21})});
  model.output(model.add("Gelu", {y}));
  CHECK_EQ(kernel_count(model), 1);
  check_tuned(model);
}

TEST_CASE("a deep sum does not drift") {
  const Tensor row = Tensor::of({1, 4000}, std::vector(4000, 0.1F));
  check_tuned("MatMul", {row, Tensor::of({4000, 3}, std::vector(12000, 1.0F))}, {}, {2e-6, 0, 0});
}

}  // namespace
}  // namespace stagewise::test
