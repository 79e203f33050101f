// Batched models: cut into stages, and with requests of unequal lengths.

#include "graph/partition/batch_axes.hpp"
#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

/// The batch is on axis 1 of "turned", and folded into the rows of "flat". "numbers" counts it.
Sketch turning() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 4}, 1), Shape{free_size, 4});
  const auto turned = model.named("turned", "Transpose", {x});
  const auto mixed = model.named("mixed", "MatMul", {model.weights({6, 4}), turned});
  const auto back = model.named("back", "Transpose", {mixed});
  const auto flat = model.named("flat", "Reshape", {back, model.list({-1, 3})});
  const auto rows =
      model.named("rows", "Reshape", {model.add("Tanh", {flat}), model.list({-1, 6})});
  const auto index = [&](std::int64_t value) {
    return model.constant(Tensor::of<std::int64_t>({}, {value}));
  };
  const auto shape = model.named("shape", "Shape", {rows});
  model.output(model.named("width", "Gather", {shape, index(1)}));
  const auto numbers =
      model.named("numbers", "Range", {index(0), model.add("Gather", {shape, index(0)}), index(1)});
  model.output(model.named("y", "Relu", {model.named("picked", "Gather", {rows, numbers})}));
  return model;
}

TEST_CASE("the batch's axis is found in each tensor that can be parted by request") {
  const BatchAxes axes = find_batch_axes(turning().graph, {{"x", 0}});
  CHECK_EQ(axes.at("turned"), 1);
  CHECK_EQ(axes.at("mixed"), 1);
  CHECK_EQ(axes.at("picked"), 0);
  CHECK_FALSE(axes.at("width").has_value());
  for (const char* const name : {"flat", "shape", "numbers"}) {
    CHECK_FALSE(axes.contains(name));
  }
}

TEST_CASE("a batched model gives each request its own result, wherever it is cut") {
  const Sketch model = turning();
  const Folder folder;
  for (const std::string cut : {"mixed", "flat", "rows", "picked"}) {
    CAPTURE(cut);
    // The first stage waits for a full batch. The cut at "rows" also carries "shape".
    Pipeline pipeline = load(
        Module::model(model.save(folder / "model.onnx"),
                      {.cuts = {cut}, .outputs = {"y"}, .batching = {4, std::chrono::hours(1)}}));
    std::array<std::future<Tensors>, 8> results;
    const auto request = [](unsigned seed) {
      return Tensors{{"x", random_floats({1 + seed % 2, 4}, seed)}};
    };
    for (unsigned seed = 0; seed < 8; ++seed) {
      results[seed] = pipeline.submit(request(seed));
    }
    for (unsigned seed = 0; seed < 8; ++seed) {
      CHECK_RIGHT(results[seed].get().at("y"), model.evaluate(request(seed)).at("y"));
    }
    const std::vector<StageMetrics> stages = pipeline.metrics().stages;
    REQUIRE_EQ(stages.size(), 2);
    CHECK_EQ(stages[0].busy.count(), cut == "flat" || cut == "rows" ? 8 : 2);
    CHECK_EQ(stages[0].batch_fill, 1);
  }
}

TEST_CASE("a model's batches are of like lengths, and the report shows their fill and padding") {
  Sketch model;
  model.output(
      model.named("y", "Relu", {model.input("x", random_floats({1, 4}, 1), Shape(2, free_size))}));
  const Folder folder;
  Pipeline pipeline = load(Module::model(model.save(folder / "model.onnx"),
                                         {.batching = {.size = 4,
                                                       .delay = std::chrono::hours(1),
                                                       .inputs = {{"x", {.padding = 0}}},
                                                       .outputs = {{"y", {.padded_like = "x"}}}}}),
                           {.in_flight = 4});
  pipeline.start_profiling();
  const auto request = [](std::int64_t length) {
    return Tensors{{"x", random_floats({1, length}, length)}};
  };
  const Integers lengths{4, 200, 8, 200};
  auto results =
      mapped(lengths, [&](std::int64_t length) { return pipeline.submit(request(length)); });
  for (std::size_t place = 0; place < lengths.size(); ++place) {
    CHECK_RIGHT(results[place].get().at("y"), model.evaluate(request(lengths[place])).at("y"));
  }
  const Report report = pipeline.report();
  CHECK_EQ(report.stages.at(0).batch_fill, 0.5);
  CHECK_EQ(report.stages.at(0).padding, 0.125);
  CHECK_CONTAINS(report.summary(), "are 50% full");
}

}  // namespace
}  // namespace stagewise::test
