#include <set>

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

TEST_CASE("global inputs feed any depth or an output, and outputs feed modules") {
  Builder builder;
  builder.add("last", subtract()).add("first", affine(2, 1)).add("middle", subtract());
  builder.input("data_a", {"first.x", "last.b"}).input("data_b", {"middle.b"});
  builder.connect("early", "middle.a").connect("middle.y", "last.a");
  builder.output("early", "first.y")
      .output("again", "first.y")
      .output("late", "last.y")
      .output("echo", "data_a");
  const Tensors request{{"data_a", floats({3})}, {"data_b", floats({100})}};

  for (const ExecutorKind executor : both_executors) {
    Pipeline pipeline = builder.build({.executor = executor});
    const Tensors result = pipeline.run(request);
    CHECK_RIGHT(result, {{"early", floats({7})},
                         {"again", floats({7})},
                         {"late", floats({-96})},
                         {"echo", floats({3})}});
    std::set addresses{request.at("data_a").bytes().data()};
    for (const auto& entry : result) {
      CHECK(addresses.insert(entry.second.bytes().data()).second);
    }

    const PlanInfo& plan = pipeline.plan();
    CHECK(plan.inputs.at("data_a") == std::vector<StagePort>{{0, 0}, {3, 1}, {5, 0}});
    CHECK(plan.outputs.at("early") == StagePort{1, 0});
    CHECK_EQ(quote_all(plan.stages.at(2).inputs), R"("early", "data_b")");
    CHECK_EQ(quote_all(plan.stages.at(2).nodes), R"("middle.Sub_0")");
  }
}

TEST_CASE("pipelines nest, each use with parameters of its own") {
  const Module inner =
      Module::pipeline(chain({affine(2, 0), affine(1, 1)}).parameters("gain", "m0"));
  Pipeline pipeline = chain({inner, Module::pipeline(chain({inner}))}).build();
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 7);
  pipeline.set_params("m1/m0/gain", {{"factor", floats({10})}});
  CHECK_EQ(answer_of(pipeline.submit(request_of(1))), 31);
  CHECK(pipeline.plan().parameters.at("m1/m0/gain").stages == std::vector<std::size_t>{4, 5});
}

TEST_CASE("a model's unread outputs are dropped, and so is a module that only they needed") {
  Sketch model;
  const auto x = model.input("x", floats({1}));
  const auto other = model.input("other.1", floats({1}));
  const auto optional = model.input("optional", floats({5}));
  model.graph.facts[optional] = Fact::of(floats({5}));
  model.output(model.named("y", "Add", {x, optional}));
  model.output(model.named("unread", "Neg", {other}));
  int calls = 0;
  Builder builder = chain({Module::model(model.save(Folder() / "model.onnx"))});
  builder.add("extra", relay([&](float) { ++calls; }))
      .connect("x", "extra.x")
      .connect("extra.y", "m0.other.1");

  CHECK_EQ(answer_of(builder.build().submit(request_of(1))), 6);
  CHECK_EQ(calls, 0);
  CHECK_EQ(answer_of(builder.connect("extra.y", "m0.optional").build().submit(request_of(1))), 2);
  CHECK_EQ(calls, 1);
}

TEST_CASE("building reports every mistake at once") {
  const Module counts =
      Module::function({{"x", ElementType::Int64}}, {{"y", ElementType::Float32, Shape{2, 2}}},
                       [](const Tensors&) { return Tensors(); });
  Builder builder;
  builder.add("a", subtract())
      .add("b", subtract())
      .add("c", counts)
      .add("a", counts)
      .add("idle", affine(1, 0));
  builder.input("in", {"a.a", "a.z", "ghost.x", "c.x", "idle.x"}).input("loose");
  builder.connect("b.y", "a.b").connect("a.y", "b.a").connect("in", "b.a").connect("c.y", "b.b");
  builder.add("d", subtract()).connect("a.nothing", "d.a").output("y", "d.y").output("y", "in");
  builder.parameters("p", "idle", {"bias"}).parameters("q", "c");
  CHECK_EQ(error_of([&] { builder.build(); }), R"(the pipeline cannot be built:
  two modules are called "a"
  there is no input port "a.z"; that module has "a", "b"
  "ghost.x" names no module; the modules are "a", "b", "c", "d", "idle"
  "in" is float32 [?], but port "c.x" takes int64 of any shape
  port "b.a" has two sources: "a.y" and "in"
  "c.y" is float32 [2, 2], but port "b.b" takes float32 [?]
  there is no output port "a.nothing"; that module has "y"
  two global outputs are called "y"
  parameter group "p": module "idle" has no weight "bias"
  parameter group "q": module "c" has no weights of its own
  global input "loose" feeds no port, so it must state its type
  nothing reads module "idle"
  port "d.b" is not connected
  the graph has a cycle: module "a" -> module "b" -> module "a")");
  CHECK_REFUSED(Builder().build(), "there is no global output");
  CHECK_REFUSED(chain({affine(1, 0)}).build({.stages = 2}), "cut module by module");
}

TEST_CASE("a module that is wrong in itself is refused when it is made") {
  const auto of_nodes = [](std::vector<Node> nodes) {
    return Module::operators(
        {.inputs = {vector_port("x")}, .nodes = std::move(nodes), .outputs = {"y"}});
  };
  CHECK_REFUSED(of_nodes({{"Neg", {"ghost"}, {"y"}}}), "\"ghost\" is undefined");
  CHECK_REFUSED(of_nodes({{"Neg", {"x"}, {"x"}}}), "two producers");
  CHECK_REFUSED(of_nodes({{"Wibble", {"x"}, {"y"}}}), "Wibble");
  CHECK_REFUSED(of_nodes({{"Softmax", {"x"}, {"y"}, {{"axis", 3}}}}), "axis 3 is out of range");
  CHECK_REFUSED(Module::function({}, {}, nullptr), "the function is empty");
  CHECK_REFUSED(Module::function({{"x"}}, {}, [](const Tensors& inputs) { return inputs; }),
                "no element type");
  CHECK_REFUSED(Module::model("absent.onnx"), "absent.onnx: cannot read");
}

TEST_CASE("what a function does wrong fails that request, and names the module") {
  const auto misbehave = [](const Tensors& inputs) -> Tensors {
    const Tensor& x = inputs.at("x");
    const std::vector<Tensors> replies{
        {{"y", x}}, {}, {{"z", x}}, {{"y", integers({1})}}, {{"y", reshaped(x, {})}}};
    return replies.at(static_cast<std::size_t>(x.values<float>()[0]));
  };
  const Module loose =
      Module::function({vector_port("x")}, {{"y", ElementType::Float32}}, misbehave);
  Pipeline pipeline = chain({loose, affine(1, 5)}).build();
  CHECK_REFUSED(pipeline.run(request_of(1)),
                R"(stage 0, module "m0": it did not return output "y")");
  CHECK_REFUSED(pipeline.run(request_of(2)), R"(it returned "z", but its outputs are "y")");
  CHECK_REFUSED(pipeline.run(request_of(3)), "is int64 [1], but must be float32");
  CHECK_REFUSED(pipeline.run(request_of(4)),
                R"(module "m1": input "x" is float32 [], but must be float32 [?])");
  CHECK_REFUSED(pipeline.run(request_of(5)), R"(stage 0, module "m0": )");
  CHECK_EQ(answer_of(pipeline.submit(request_of(0))), 5);
}

}  // namespace
}  // namespace stagewise::test
