#include <stagewise/stagewise.hpp>

#include <algorithm>
#include <set>

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

/// y = table[index] + x
Sketch lookup() {
  Sketch model;
  const auto x = model.input("x", random_floats({2, 3}, 1), Shape{free_size, 3});
  const auto index = model.input("index", integers({1}));
  const auto row = model.named("row", "Gather", {model.weights({4, 3}), index});
  model.output(model.named("y", "Add", {model.named("negative", "Neg", {x}), row}));
  return model;
}

TEST_CASE("a pipeline describes its ports, its plan and its load") {
  const Sketch model = lookup();
  Pipeline pipeline = load_sketch(model, {.stages = 3, .threads = 2});
  REQUIRE_EQ(pipeline.inputs().size(), 2);
  CHECK_EQ(pipeline.inputs()[0].name, "x");
  CHECK(pipeline.inputs()[1].type == ElementType::Int64);
  CHECK(pipeline.outputs().at(0).shape == Shape{free_size, 3});
  CHECK_EQ(pipeline.options().in_flight, 5 + 64);  // Its stages are all short.

  const PlanInfo& plan = pipeline.plan();
  CHECK(plan.inputs.at("x") == std::vector<StagePort>{{0, 0}});
  CHECK(plan.inputs.at("index") == std::vector<StagePort>{{1, 0}});
  CHECK(plan.outputs.at("y") == StagePort{2, 0});
  CHECK_EQ(quote_all(plan.stages.at(2).inputs), R"("negative", "row")");

  CHECK_RIGHT(pipeline.run(model.request), model.expected());
  CHECK_EQ(pipeline.stage_loads().at(2).requests, 1);
}

TEST_CASE("a wrong request says what was expected, and fails alone") {
  const Sketch model = lookup();
  const auto changed = [&](const std::string& name, const Tensor& value) {
    Tensors request = model.request;
    request[name] = value;
    return request;
  };
  const std::vector<std::pair<Tensors, std::string>> wrong{
      {changed("z", floats({1})),
       R"(unknown input "z"; the model's inputs are "x" (float32 [?, 3]), "index" (int64 [1]))"},
      {{{"index", integers({1})}}, R"(missing input "x")"},
      {changed("x", floats({1})), "is float32 [1], but the model expects float32 [?, 3]"},
      {changed("index", floats({1})), "is float32 [1], but the model expects int64 [1]"},
      {changed("x", Tensor()), "is no tensor"},
      {changed("index", integers({4})), R"(, Gather "row": index 4 is out of range)"},
  };
  for (const Options& way : all_ways()) {
    Pipeline pipeline = load_sketch(model, way);
    for (const auto& entry : wrong) {
      std::array results{pipeline.submit(model.request), pipeline.submit(entry.first),
                         pipeline.submit(model.request)};
      CHECK_RIGHT(results[0].get(), model.expected());
      CHECK_REFUSED(results[1].get(), entry.second);
      CHECK_RIGHT(results[2].get(), model.expected());
    }
  }
}

TEST_CASE("wrong options and files are refused by name") {
  CHECK_REFUSED(load_sketch(lookup(), {.stages = -1}), "stages is -1");
  CHECK_REFUSED(load_sketch(lookup(), {.threads = 100'000}), "threads is 100000");
  CHECK_REFUSED(load("no such model.onnx"), "no such model.onnx: cannot read");
}

TEST_CASE("results share memory with no input, no constant and no other result") {
  Sketch model;
  const auto x = model.input("x", random_floats({2, 6}, 1));
  const auto positive = model.add("Relu", {x});
  for (const auto output : {x, model.weights({3}), model.add("Reshape", {x, model.list({3, 4})}),
                            positive, model.add("Flatten", {positive}, {{"axis", 0}})}) {
    model.output(output);
  }
  for (const Options& way : all_ways()) {
    Pipeline pipeline = load_sketch(model, way);
    const Tensor input = model.request.at("x").clone();
    Tensors first = pipeline.run({{"x", input}});
    std::set addresses{input.bytes().data()};
    for (auto& result : first) {
      CHECK(addresses.insert(result.second.bytes().data()).second);
      std::ranges::fill(result.second.values<float>(), 99);
    }
    CHECK_RIGHT(pipeline.run({{"x", input}}), model.expected());
  }
}

TEST_CASE("a model may have no inputs, or no operations") {
  Sketch without_inputs;
  const auto big =
      without_inputs.add("Expand", {without_inputs.scalar(2), without_inputs.list({2100, 2100})});
  without_inputs.output(without_inputs.add("ReduceMax", {big}));
  check_all_ways(without_inputs);

  Sketch without_operations;
  without_operations.output(without_operations.input({3}));
  check_all_ways(without_operations);
}

TEST_CASE("shapes change from request to request, more often than any cache holds") {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 1, 6}, 1), Shape{free_size, free_size, 6});
  const auto product = model.add("MatMul", {x, model.weights({6, 10})});
  const auto shape = model.add(
      "Concat", {model.add("Shape", {product}, {{"end", 2}}), model.list({2, 5})}, {{"axis", 0}});
  const auto heads = model.add("Transpose", {model.add("Reshape", {product, shape})},
                               {{"perm", Integers{0, 2, 1, 3}}});
  model.output(model.add("Softmax", {heads}));
  model.output(shape);
  std::vector<Tensors> requests;
  requests.reserve(160);
  for (unsigned number = 0; number < 160; ++number) {
    requests.push_back({{"x", random_floats({number % 2 + 1, number % 75 + 1, 6}, number)}});
  }
  check_all_ways(model, requests);
}

TEST_CASE("an input's values may decide a shape") {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 4, 6}, 1));
  const auto shape = model.add("Abs", {model.input("shape", integers({2, 12}))});
  model.output(model.add("Softmax", {model.add("Reshape", {model.add("Neg", {x}), shape})}));
  Tensors other = model.request;
  other["shape"] = integers({-8, 3});
  check_all_ways(model, {model.request, other, model.request});
}

TEST_CASE("an initializer that is listed as an input is a default that a request may override") {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 2, 5, 5}, 1));
  const auto w = model.input("w", random_floats({3, 2, 3, 3}, 2));
  const auto b = model.input("b", random_floats({3}, 3));
  model.output(model.add("Conv", {x, model.add("Mul", {w, w}), b}));
  Sketch with_defaults = model;
  with_defaults.graph.facts[w] = Fact::of(model.request.at("w"));
  with_defaults.graph.facts[b] = Fact::of(model.request.at("b"));

  Tensors overridden = model.request;
  overridden["w"] = random_floats({3, 2, 3, 3}, 4);
  const Tensor input = model.request.at("x");
  for (const Options& way : all_ways()) {
    Pipeline pipeline = load_sketch(with_defaults, way);
    CHECK_EQ(pipeline.inputs().size(), 1);
    CHECK_EQ(pipeline.optional_inputs().size(), 2);
    std::array results{pipeline.submit({{"x", input}}),
                       pipeline.submit({{"x", input}, {"w", overridden["w"]}}),
                       pipeline.submit({{"x", input}})};
    CHECK_RIGHT(results[0].get(), model.expected());
    CHECK_RIGHT(results[1].get(), model.evaluate(overridden));
    CHECK_RIGHT(results[2].get(), model.expected());
  }
}

TEST_CASE("a thousand results may wait to be read, and outlive their pipeline") {
  const Sketch model = lookup();
  std::vector<std::future<Tensors>> results(1000);
  {
    Pipeline pipeline = load_sketch(model, {.stages = 3, .in_flight = 2});
    std::ranges::generate(results, [&] { return pipeline.submit(model.request); });
  }
  const Tensors expected = model.expected();
  for (auto& result : results) {
    CHECK_RIGHT(result.get(), expected);
  }
}

TEST_CASE("a pool takes the time of its input, however far its window reaches into the padding") {
  Sketch model;
  model.output(model.add(
      "MaxPool", {model.input("x", Tensor::of<float>({1, 1, 2, 2}, {1, 4, 3, 2}))},
      {{"kernel_shape", Integers{1 << 24, 1 << 24}}, {"auto_pad", std::string("SAME_LOWER")}}));
  const Tensors results = load_sketch(model).run(model.request);
  CHECK_RIGHT(results, model.expected());
  CHECK_EQ(results.begin()->second.values<float>()[0], 4);
}

TEST_CASE("products whose factors have no declared rank are planned, and run") {
  for (const char* const type : {"Conv", "ConvTranspose", "MatMul"}) {
    Sketch model;
    model.output(model.add(type, {model.input({1, 2, 3, 3}), model.input({2, 2, 3, 3})}));
    const Tensors expected = model.expected();
    for (const OperandIndex operand : model.graph.names.indices()) {
      model.graph.facts[operand].shape.reset();
    }
    CHECK_RIGHT(load_sketch(model, {.stages = 2}).run(model.request), expected);
  }
}

}  // namespace
}  // namespace stagewise::test
