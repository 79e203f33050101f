#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

/// The sum of its inputs' elements in turn, plus `extra`, in the shape of the first.
Module adding(int inputs, float extra) {
  std::vector<TensorInfo> ports;
  for (int port = inputs; port > 0; --port) {
    ports.push_back({fmt::format("in{}", port), ElementType::Float32});
  }
  const auto function = [ports, extra](const Tensors& arguments) {
    Tensor sum(ElementType::Float32, arguments.at(ports[0].name).shape());
    for (std::int64_t at = 0; at < sum.size(); ++at) {
      sum.values<float>()[at] = extra;
      for (const auto& [name, tensor] : arguments) {
        sum.values<float>()[at] += tensor.values<float>()[at % tensor.size()];
      }
    }
    return Tensors{{"out", sum}};
  };
  return Module::function(ports, {{"out", ElementType::Float32}}, function);
}

Replacement always(const Module& module) {
  return [module](const Node&) { return module; };
}

std::vector<std::string> backends_of(const Pipeline& pipeline) {
  std::vector<std::string> backends;
  for (const StageInfo& stage : pipeline.plan().stages) {
    backends.push_back(stage.backend);
  }
  return backends;
}

/// Two convolutions, each followed by the operation that `activate` adds.
Sketch convolutions(
    const std::function<OperandIndex(Sketch&, const char*, OperandIndex)>& activate) {
  Sketch model;
  const auto x = model.input("x", random_floats({1, 8, 5, 5}, 1));
  const auto weights = model.constant(random_floats({8, 8, 1, 1}, 2));
  const auto first = activate(model, "first", model.named("conv1", "Conv", {x, weights}));
  const auto second = activate(model, "second", model.named("conv2", "Conv", {first, weights}));
  model.output(model.named("y", "Add", {second, first}));
  model.output(x);
  return model;
}

TEST_CASE(
    "a function replaces an operator type or a node, even one that would be fused or unknown") {
  const Folder folder;
  const auto expected = [](float first, float second) {
    return convolutions([=](Sketch& model, const std::string& name, OperandIndex input) {
             return model.add("Add", {input, model.scalar(name == "first" ? first : second)});
           })
        .expected();
  };
  for (const std::string type : {"LeakyRelu", "Mystery"}) {
    const Sketch sketch = convolutions([&](Sketch& model, const char* name, OperandIndex input) {
      return model.named(name, type, {input}, {{"alpha", 0.5F}});
    });
    const auto file = sketch.save(folder / "model.onnx");
    const Replacement by_alpha = [](const Node& node) {
      return adding(1, std::get<float>(node.attributes.at("alpha")));
    };
    for (const ExecutorKind executor : both_executors) {
      Pipeline all =
          load(Module::model(file, {.replace = {{type, by_alpha}}}), {.executor = executor});
      CHECK_RIGHT(all.run(sketch.request), expected(0.5, 0.5));
      CHECK(backends_of(all) ==
            std::vector<std::string>{"cpu", "function", "cpu", "function", "cpu"});
    }
    const ModelOptions mixed{.stages = 4,
                             .replace = {{type, by_alpha}, {"second", always(adding(1, 3))}}};
    CHECK_RIGHT(load(Module::model(file, mixed)).run(sketch.request), expected(0.5, 3));
  }
}

TEST_CASE("a replacement gets constants and repeated inputs, and sees new weights") {
  const OperatorGraph graph{
      .inputs = {vector_port("x")},
      .weights = {{"w", floats({10})}},
      .nodes = {{"Max", {"x", "w", "x"}, {"most"}}, {"Max", {"most", "w", "w"}, {"y"}}},
      .outputs = {"y"}};
  Pipeline pipeline =
      chain({Module::operators(graph, {.replace = {{"Max", always(adding(3, 0))}}})})
          .parameters("p", "m0")
          .build();
  CHECK_EQ(pipeline.plan().stages.size(), 2);
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 32);
  pipeline.set_params("p", {{"w", floats({100})}});
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 302);
}

TEST_CASE("a wrong replacement is refused by name, and one that fails names its node") {
  const OperatorGraph graph{
      .inputs = {vector_port("x")}, .nodes = {{"Neg", {"x"}, {"y"}}}, .outputs = {"y"}};
  const auto replaced = [&](const std::string& key, const Module& module) {
    return Module::operators(graph, {.replace = {{key, always(module)}}});
  };
  CHECK_REFUSED(replaced("Abs", adding(1, 0)), R"(cannot replace "Abs")");
  CHECK_REFUSED(replaced("Neg", adding(2, 0)),
                "it has 1 inputs and 1 outputs, but its replacement has 2");
  CHECK_REFUSED(replaced("Neg", affine(1, 1)), "only a function");
  Pipeline failing = load(replaced("Neg", relay([](float) { throw Error("no"); })));
  CHECK_REFUSED(failing.run(request_of(1)), R"(Neg "Neg_0": no)");
}

}  // namespace
}  // namespace stagewise::test
