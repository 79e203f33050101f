#include <fstream>

#include "libpipeline/backends/ort/provider_defaults.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

/// With Microsoft's BiasGelu between two products, or else with what that stands for.
Sketch layers(bool is_foreign) {
  Sketch model;
  const auto x = model.input("x", random_floats({3, 4}, 1), Shape{free_size, 4});
  const auto first =
      model.named("first", "MatMul", {x, model.constant(random_floats({4, 400}, 2))});
  const auto bias = model.constant(random_floats({400}, 3));
  const auto middle = is_foreign ? model.named("middle", "com.microsoft.BiasGelu", {first, bias})
                                 : model.add("Gelu", {model.add("Add", {first, bias})});
  model.output(model.named("y", "MatMul", {middle, model.constant(random_floats({400, 2}, 4))}));
  return model;
}

// Outside the suite, which counts as skipped wherever the plug-in is not built.
TEST_CASE("the CUDA provider uses TensorFloat-32 only where the precision or the user allows") {
  const auto choice = [](const Settings& given, Precision precision) {
    return ort::with_precision(given, "CUDA", precision).at("use_tf32");
  };
  CHECK_EQ(choice({}, Precision::Float32), "0");
  CHECK_EQ(choice({}, Precision::TensorFloat32), "1");
  CHECK_EQ(choice({{"use_tf32", "1"}}, Precision::Float32), "1");
  CHECK(ort::with_precision({}, "XNNPACK", Precision::Float32).empty());
}

TEST_SUITE("ort") {
  TEST_CASE("only the operators outside the standard run on ort") {
    if (!backend_under_test()) {
      return;
    }
    const Sketch model = layers(true);
    const Sketch inverse = single_operation("com.microsoft.Inverse", {random_floats({2, 2}, 1)});
    CHECK_REFUSED(load_sketch(inverse), "try --backend cpu,ort");
    const Farm farm(2);
    for (const Options& options :
         {Options{.backends = {"cpu", "ort"}}, farm.options({.backends = {"cpu", "ort"}})}) {
      Pipeline pipeline = load_sketch(model, options);
      CHECK_EQ(stages_of(pipeline), "cpu:first ort:middle cpu:y");
      CHECK_EQ(pipeline.plan().stages[1].reasons.at(0), "cpu declines com.microsoft.BiasGelu");
      CHECK(pipeline.outputs().at(0).shape == Shape{free_size, 2});
      pipeline.start_profiling();
      CHECK_RIGHT(pipeline.run(model.request), layers(false).expected());
      CHECK_EQ(pipeline.report().nodes.at(1).implementation, "onnxruntime");
      CHECK_EQ(pipeline.report().nodes.at(2).implementation, "matmul");
    }

    const Folder folder;
    const auto file = model.save(folder / "model.onnx");
    CHECK_RIGHT(load(Module::model(file, {.backends = {"cpu", "ort"}})).run(model.request),
                layers(false).expected());
    for (const Words& command :
         {Words{"verify"}, Words{"plan", "--measure", "--seconds", "0.05", "--export", "parts"}}) {
      Words words = command;
      words.insert(words.end(), {"model.onnx", "--backend", "cpu,ort"});
      const Finished finished = Process(folder.path(), words).finish();
      CHECK_MESSAGE(finished.status == 0, finished.errors);
    }
    CHECK_RIGHT(load(folder / "parts/pipeline.yaml").run(model.request), layers(false).expected());
  }

  TEST_CASE("an operator that we lack takes the control flow around it along") {
    if (!backend_under_test()) {
      return;
    }
    Sketch model;
    model.input("x", Tensor::of<float>({2, 2}, {1, 0, 0, -2}));
    Body foreign("foreign.");
    Body usual("usual.");
    const auto inverse = foreign.add("com.microsoft.Inverse", {foreign.outer("x")});
    const auto chosen =
        model.named("chosen", "If", {model.input("condition", flag(true))},
                    {{"then_branch", foreign.giving({inverse})},
                     {"else_branch", usual.giving({usual.add("Neg", {usual.outer("x")})})}});
    model.output(model.named("y", "Abs", {chosen}));
    Pipeline pipeline = load_sketch(model, {.backends = {"cpu", "ort"}});
    CHECK_EQ(stages_of(pipeline), "ort:chosen cpu:y");
    CHECK_RIGHT(pipeline.run(model.request).at("y"), Tensor::of<float>({2, 2}, {1, 0, 0, 0.5}));
  }

  TEST_CASE("a node that our rules refuse, and values of a type that we lack, go to ort") {
    if (!backend_under_test()) {
      return;
    }
    constexpr std::int64_t float8_type = 17;
    constexpr std::int64_t float_type = 1;
    Sketch model;
    const auto narrow =
        model.named("narrow", "Cast", {model.input("x", floats({1.5, -2}))}, {{"to", float8_type}});
    const auto number = model.named("number", "Cast", {narrow}, {{"to", float_type}});
    model.output(model.named("y", "Neg", {number}));
    CHECK_REFUSED(load_sketch(model), "float8");
    const Farm farm(1);
    for (const Options& options :
         {Options{.backends = {"cpu", "ort"}}, farm.options({.backends = {"cpu", "ort"}})}) {
      Pipeline pipeline = load_sketch(model, options);
      CHECK_EQ(stages_of(pipeline), "ort:number cpu:y");
      CHECK_RIGHT(pipeline.run(model.request).at("y"), floats({-1.5, 2}));
    }
  }

  TEST_CASE("nodes of two opsets, as a local function leaves them, run on ort and are exported") {
    if (!backend_under_test()) {
      return;
    }
    Sketch model(17);
    const auto rectified = model.named("a", "Relu", {model.input("x", floats({1, -2}))});
    const auto negated = model.named("b", "Neg", {rectified});
    std::prev(model.graph.operations.end())->opset = 15;
    model.output(model.named("y", "Exp", {negated}));
    const Folder folder;
    CHECK_RIGHT(load(model.save(folder / "model.onnx"), {.backends = {"ort"}}).run(model.request),
                model.expected());
    CHECK_EQ(Process(folder.path(), {"plan", "model.onnx", "--export", "parts"}).finish().status,
             0);
    CHECK_RIGHT(load(folder / "parts/pipeline.yaml").run(model.request), model.expected());
  }

  TEST_CASE("ort writes to the caller's buffer, and shares no result with an input") {
    if (!backend_under_test()) {
      return;
    }
    Sketch model;
    const auto x = model.input("x", random_floats({2, 3}, 1));
    model.output(model.named("y", "Neg", {x}));
    model.output(model.named("view", "Flatten", {x}));
    const Tensor buffer(ElementType::Float32, {2, 3});
    const Tensors results =
        load_sketch(model, {.backends = {"ort"}}).run(model.request, {.into = {{"y", buffer}}});
    CHECK_RIGHT(results, model.expected());
    CHECK(share_memory(results.at("y"), buffer));
    CHECK_FALSE(share_memory(results.at("view"), model.request.at("x")));
  }

  TEST_CASE("an endless loop on ort stops with its request") {
    if (!backend_under_test()) {
      return;
    }
    Pipeline pipeline = load_sketch(growing_loop(), {.threads = 1, .backends = {"ort"}});
    const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
    CHECK_REFUSED(pipeline.run({{"x", floats({1})}, {"n", count(INT64_MAX)}}, {.deadline = soon}),
                  "deadline");
    CHECK_RIGHT(pipeline.run({{"x", floats({1})}, {"n", count(2)}}).at("y"), floats({-1, -2, -7}));
  }

  TEST_CASE("ort's settings and refusals name their cause") {
    if (!backend_under_test()) {
      return;
    }
    const Sketch model = layers(false);
    CHECK_RIGHT(load_sketch(model, {.backends = {"ort:threads=2"}}).run(model.request),
                model.expected());
    CHECK_REFUSED(load_sketch(model, {.backends = {"ort:provider=Absent"}}),
                  "cannot start: Unknown provider");
    CHECK_REFUSED(load_sketch(model, {.backends = {"ort:threads=none"}}), "threads is \"none\"");
    CHECK_REFUSED(load_sketch(model, {.backends = {"ort:device_id=1"}}), "is for a provider");
    Sketch unknown;
    unknown.output(unknown.add("Frobnicate", {unknown.input({1})}));
    CHECK_REFUSED(load_sketch(unknown, {.backends = {"cpu", "ort"}}),
                  "the ort backend does not support these operators:\n  Frobnicate (");
  }

  TEST_CASE("a worker loads the plug-in only when a stage needs it") {
    if (!backend_under_test()) {
      return;
    }
    const Farm farm(1);
    const auto has_plugin = [&] {
      std::string maps;
      std::getline(std::ifstream(fmt::format("/proc/{}/maps", farm.process(0).id())), maps, '\0');
      return maps.find("libstagewise_backend_") != std::string::npos;
    };
    const Sketch model = layers(false);
    CHECK_RIGHT(load_sketch(model, farm.options()).run(model.request), model.expected());
    CHECK_FALSE(has_plugin());
    CHECK_RIGHT(load_sketch(model, farm.options({.backends = {"ort"}})).run(model.request),
                model.expected());
    CHECK(has_plugin());
  }

  TEST_CASE("random placements over cpu and ort") {
    if (backend_under_test()) {
      check_random_placements({"cpu", "ort"}, 150);
    }
  }
}

}  // namespace
}  // namespace stagewise::test
