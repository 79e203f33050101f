// The precision and the low-memory setting, on their ways to the kernels.

#include <stagewise/stagewise.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

Sketch convolution() {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 64, 18, 18}, 1));
  model.output(model.named("y", "Conv", {x, model.weights({64, 64, 3, 3})}));
  return model;
}

std::string implementation_in(Pipeline pipeline) {
  pipeline.start_profiling();
  pipeline.run(convolution().request);
  return pipeline.report().nodes.at(0).implementation;
}

TEST_CASE("the precision and the low-memory setting reach models, modules and workers") {
  const Folder folder;
  const auto file = convolution().save(folder / "model.onnx");
  for (Options way : all_ways()) {
    INFO(describe(way));
    way.stages = 0;
    CHECK_EQ(implementation_in(load(file, way)), "winograd_4x4");
    way.low_memory = true;
    CHECK_EQ(implementation_in(load(file, way)), "conv");
    way.precision = Precision::BFloat16;
    CHECK_EQ(implementation_in(load(file, way)), "conv_bf16");
    CHECK_EQ(implementation_in(load(Module::model(file), way)), "conv_bf16");
  }
}

TEST_CASE("a pipeline file keeps both, and the caller's precision wins") {
  const Folder folder;
  load(convolution().save(folder / "model.onnx"),
       {.precision = Precision::BFloat16, .low_memory = true})
      .save(folder / "p.yaml");
  CHECK_EQ(implementation_in(load(folder / "p.yaml")), "conv_bf16");
  CHECK_EQ(implementation_in(load(folder / "p.yaml", {.precision = Precision::Float32})), "conv");
}

}  // namespace
}  // namespace stagewise::test
