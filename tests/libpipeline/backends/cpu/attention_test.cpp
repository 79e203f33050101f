#include "tests/libpipeline/backends/cpu/tuned.hpp"

namespace stagewise::test {
namespace {

/// Random, but that the second row is all `false`.
Tensor random_flags(const Shape& shape) {
  const Tensor numbers = random_floats(shape, 5);
  Tensor flags(ElementType::Bool, shape);
  for (std::int64_t at = 0; at < flags.size(); ++at) {
    flags.values<bool>()[at] = numbers.values<float>()[at] > -0.5F && at / shape.back() != 1;
  }
  return flags;
}

/// Two items of three heads, which start and end packed in the last axis.
struct Heads : Sketch {
  Heads(std::int64_t rows, std::int64_t length)
      : queries(split(rows, 5, {0, 2, 1, 3})),
        keys(split(length, 5, {0, 2, 3, 1})),
        values(split(length, 19, {0, 2, 1, 3})) {}

  OperandIndex split(std::int64_t steps, std::int64_t width, const Integers& order) {
    const auto parts = add("Reshape", {input({2, steps, 3 * width}), list({2, steps, 3, width})});
    return add("Transpose", {parts}, {{"perm", order}});
  }

  void finish(OperandIndex weights) {
    const auto heads =
        add("Transpose", {add("MatMul", {weights, values})}, {{"perm", Integers{0, 2, 1, 3}}});
    output(add("Reshape", {heads, list({0, 0, -1})}));
  }

  OperandIndex queries;
  OperandIndex keys;
  OperandIndex values;
};

TEST_CASE("attention as BERT has it is one kernel, with no copy around it") {
  for (const auto& [rows, length] : {std::pair(1, 70), std::pair(53, 53), std::pair(9, 1)}) {
    Heads model(rows, length);
    auto scores =
        model.add("Div", {model.add("MatMul", {model.queries, model.keys}), model.scalar(3)});
    scores = model.add("Add", {scores, model.input({2, 1, 1, length})});
    model.finish(model.add("Softmax", {scores}, {{"axis", std::int64_t{3}}}));
    CHECK_EQ(implementations(model), "attention");
    CHECK_EQ(workspace_bytes(model), 0);
    check_tuned(model);
  }
}

TEST_CASE("attention with scaled factors, whose wholly masked rows are cleared") {
  Heads model(7, 11);
  const auto queries = model.add("Mul", {model.queries, model.scalar(0.7F)});
  auto scores = model.add("MatMul", {queries, model.add("Mul", {model.scalar(0.6F), model.keys})});
  scores =
      model.add("Where", {model.input(random_flags({7, 11})), scores, model.scalar(-infinity)});
  const auto weights = model.add("Softmax", {scores});
  model.finish(model.add("Where", {model.add("IsNaN", {weights}), model.scalar(0), weights}));
  CHECK_EQ(implementations(model), "attention");
  check_tuned(model);
}

TEST_CASE("attention with a scale from the request, two masks and NaN where nothing is seen") {
  Heads model(7, 11);
  auto scores = model.add(
      "Div", {model.add("MatMul", {model.queries, model.keys}), model.input(floats({2}))});
  scores = model.add("Where",
                     {model.input(random_flags({2, 1, 7, 1})), model.scalar(-infinity), scores});
  scores = model.add("Mul", {model.add("Add", {model.input({3, 7, 11}), scores}), model.scalar(2)});
  model.finish(model.add("Cast", {model.add("Softmax", {scores})}, {{"to", std::int64_t{1}}}));
  CHECK_EQ(implementations(model), "attention");
  check_tuned(model);
}

TEST_CASE("attention over factors that broadcast, vectors, nothing, and a mask that adds rows") {
  for (const auto& [queries, keys, values, mask] :
       {std::array<Shape, 4>{{{2, 1, 4, 5}, {3, 5, 6}, {6, 7}, {4, 2, 1, 1, 6}}},
        {{{30, 5}, {5, 6}, {6, 7}, {}}},
        {{{5}, {5, 6}, {6, 7}, {6}}},
        {{{4, 5}, {5, 0}, {0, 7}, {}}},
        {{{1, 5}, {5, 6}, {6, 7}, {4, 6}}}}) {
    Sketch model;
    const auto scores = model.add("MatMul", {model.input(queries), model.input(keys)});
    const auto weights = model.add("Softmax", {model.add("Add", {scores, model.input(mask)})});
    model.output(model.add("MatMul", {weights, model.input(values)}));
    CHECK_EQ(kernel_count(model), 1);
    check_tuned(model);
  }
}

TEST_CASE("what only resembles attention is not fused") {
  for (const bool shows_weights : {false, true}) {
    Heads model(6, 6);
    const auto weights = model.add("Softmax", {model.add("MatMul", {model.queries, model.keys})},
                                   {{"axis", std::int64_t{shows_weights ? -1 : 2}}});
    model.finish(weights);
    if (shows_weights) {
      model.output(weights);
    }
    CHECK_CONTAINS(implementations(model), "softmax");
    check_tuned(model);
  }
}

TEST_CASE("the Attention operator, with shared heads, masks and causality") {
  for (const Tensor& mask : {Tensor(), random_flags({2, 1, 7, 9}), random_floats({7, 9}, 4)}) {
    for (const std::int64_t is_causal : {0, 1}) {
      const Sketch apart =
          single_operation("Attention",
                           {random_floats({2, 4, 7, 5}, 1), random_floats({2, 2, 9, 5}, 2),
                            random_floats({2, 2, 9, 3}, 3), mask},
                           {{"is_causal", is_causal}, {"scale", 0.3F}}, 23);
      const Sketch packed =
          single_operation("Attention",
                           {random_floats({2, 7, 20}, 1), random_floats({2, 9, 10}, 2),
                            random_floats({2, 9, 6}, 3), mask},
                           {{"is_causal", is_causal},
                            {"q_num_heads", std::int64_t{4}},
                            {"kv_num_heads", std::int64_t{2}}},
                           23);
      for (const Sketch& model : {apart, packed}) {
        CHECK_EQ(implementations(model), "attention");
        check_tuned(model);
      }
    }
  }
}

}  // namespace
}  // namespace stagewise::test
