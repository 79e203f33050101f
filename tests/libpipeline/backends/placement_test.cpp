// Placement, with backends of the public interface.

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {
namespace {

using Reasons = std::vector<std::string>;

Sketch diamond(const Shape& shape = {2, 3}) {
  Sketch model;
  const auto a = model.named("a", "Relu", {model.input("x", random_floats(shape, 1))});
  model.output(model.named("y", "Add", {a, model.named("b", "Neg", {a})}));
  return model;
}

std::string checked_stages(const Sketch& model, const Options& options) {
  Pipeline pipeline = load_sketch(model, options);
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
  return stages_of(pipeline);
}

TEST_CASE("neighbours merge unless that closes a cycle") {
  const std::string mirror = mirror_backend();
  CHECK_EQ(checked_stages(diamond(), {.place = {{"Neg", mirror}}}), "cpu:a mirror:b cpu:y");
  CHECK_EQ(checked_stages(diamond(), {.place = {{"Neg", mirror}, {"y", mirror}}}),
           "cpu:a mirror:b,y");
  CHECK_EQ(
      checked_stages(diamond(), {.backends = {mirror}, .place = {{"Relu", mirror}, {"a", "cpu"}}}),
      "cpu:a mirror:b,y");

  Sketch branches;
  const auto x = branches.input("x", floats({1, -2}));
  const auto left = branches.named(
      "c", "Add", {branches.named("a", "Relu", {x}), branches.named("b", "Neg", {x})});
  branches.output(branches.named("y", "Mul", {left, branches.named("d", "Neg", {x})}));
  CHECK_EQ(checked_stages(branches, {.place = {{"Neg", mirror}}}), "mirror:b,d cpu:a,c,y");
}

TEST_CASE("random placements over three backends") {
  check_random_placements({"cpu", mirror_backend(), "mirror:declines=Relu"}, 150);
}

TEST_CASE("the plan says why, and an island stays unless it repays its transfers") {
  mirror_backend();
  const Options picky{.backends = {"mirror:declines=Neg", "cpu"}};
  const Pipeline small = load_sketch(diamond(), picky);
  CHECK_EQ(stages_of(small), "cpu:a,b,y");
  CHECK_CONTAINS(small.plan().stages[0].reasons[0], "too little work to repay the transfers");
  CHECK_EQ(small.plan().stages[0].reasons[1], "mirror:declines=Neg declines Neg");

  const Pipeline large = load_sketch(diamond({1000, 1000}), picky);
  CHECK_EQ(stages_of(large), "mirror:declines=Neg:a cpu:b mirror:declines=Neg:y");
  CHECK(large.plan().stages[0].reasons == Reasons{"first choice"});
  CHECK_EQ(checked_stages(diamond(), {.backends = {"mirror", "cpu"}}), "mirror:a,b,y");
  CHECK(load_sketch(diamond(), {.place = {{"Neg", "mirror"}}}).plan().stages[1].reasons ==
        Reasons{"pinned as Neg"});
}

TEST_CASE("a choice that cannot hold is an error, and never a fallback") {
  mirror_backend();
  const auto open = [](const Options& options) { load_sketch(diamond(), options); };
  CHECK_REFUSED(open({.backends = {"absent", "cpu"}}),
                "the backend \"absent\" cannot start: there is none of that name");
  CHECK_REFUSED(open({.backends = {"../mirror"}}), "only small letters");
  CHECK_REFUSED(open({.backends = {"cpu:2"}}), "it has no settings");
  CHECK_REFUSED(open({.backends = {"mirror:declines=Neg"}}),
                "Neg, in node \"b\"\nTo run them on the CPU");
  CHECK_REFUSED(open({.place = {{"b", "mirror:declines=Neg"}}}), "Neg \"b\" is pinned to");
  CHECK_REFUSED(open({.place = {{"Nge", "mirror"}}}),
                "cannot place \"Nge\": no node has that name");
  CHECK_EQ(checked_stages(diamond(), {.place = {{"Conv", "mirror"}}}), "cpu:a,b,y");
  CHECK_REFUSED(load_sketch(growing_loop(), {.place = {{"all", "mirror"}}}), "Loop with bodies");
  CHECK_REFUSED(add_backend("cpu", [](const Settings&) { return CustomBackend(); }), "already");
}

TEST_CASE("a backend's wrong output fails the request") {
  add_backend("careless", [](const Settings&) {
    const auto compile = [](const OperatorGraph& graph, Precision) -> Function {
      return [name = graph.outputs[0]](const Tensors&) { return Tensors{{name, floats({1})}}; };
    };
    return CustomBackend{"", [](const OperatorGraph&) { return std::nullopt; }, compile};
  });
  CHECK_REFUSED(checked_stages(diamond(), {.place = {{"b", "careless"}}}),
                "the backend gave float32 [1] for \"b\", which is float32 [2, 3]");
}

TEST_CASE("modules have backends of their own and take the pipeline's pins, also from a file") {
  const Folder folder;
  const auto file = diamond().save(folder / "model.onnx");
  const Builder builder = Builder()
                              .add("first", Module::model(file))
                              .add("second", Module::model(file, {.backends = {mirror_backend()}}))
                              .input("x", {"first.x"})
                              .connect("first.y", "second.x")
                              .output("y", "second.y");
  CHECK_EQ(stages_of(builder.build()),
           "cpu:first.a,first.b,first.y mirror:second.a,second.b,second.y");
  const Pipeline pinned =
      builder.build({.place = {{"first", "mirror"}, {"second.y", "cpu"}, {"Relu", "cpu"}}});
  CHECK_EQ(stages_of(pinned),
           "cpu:first.a mirror:first.b,first.y cpu:second.a mirror:second.b cpu:second.y");
  pinned.save(folder / "p.yaml");
  CHECK_EQ(stages_of(load(folder / "p.yaml")), stages_of(pinned));
  CHECK_REFUSED(builder.build({.place = {{"third", "mirror"}}}), "cannot place \"third\"");

  load(file, {.place = {{"b", "mirror"}}}).save(folder / "p.yaml");
  CHECK_EQ(stages_of(load(folder / "p.yaml")), "cpu:model.a mirror:model.b cpu:model.y");
}

TEST_CASE("a plug-in is listed, planned with, measured and exported by the program") {
  const Folder folder;
  diamond().save(folder / "model.onnx");
  const auto output_of = [&](const Words& words) {
    return Process(folder.path(), words).finish().output;
  };
  CHECK_CONTAINS(output_of({"backends"}), "rectifier An example that rectifies\n");
  CHECK_CONTAINS(output_of({"plan", "model.onnx", "--place", "Relu=rectifier", "-o", "plan.json",
                            "--export", "parts"}),
                 "  pinned as Relu: \"a\"\n");
  CHECK_EQ(stages_of(load(folder / "model.onnx", {.plan = folder / "plan.json"})),
           "rectifier:a cpu:b,y");
  CHECK_CONTAINS(stages_of(load(folder / "parts/pipeline.yaml")), "rectifier:stage_0.a cpu:");
  CHECK_CONTAINS(output_of({"plan", "model.onnx", "--place", "Relu=rectifier", "--measure",
                            "--seconds", "0.05"}),
                 "stage 0 on rectifier");
  CHECK_CONTAINS(output_of({"verify", "model.onnx", "--place", "Relu=rectifier"}),
                 "every output agrees");
}

TEST_CASE("a stage goes to a worker that offers its backend") {
  Farm farm(2);
  farm.start(0, {"--backend", "cpu"});
  const Sketch model = diamond();
  Pipeline pipeline = load_sketch(model, farm.options({.place = {{"Relu", "rectifier"}}}));
  CHECK_RIGHT(pipeline.run(model.request), model.expected());
  const std::vector<HostInfo> hosts = pipeline.hosts();
  CHECK(hosts[1].backends == Words{"cpu"});
  CHECK_EQ(std::ranges::count(hosts[1].stages, 0), 0);
  CHECK_EQ(std::ranges::count(hosts[2].stages, 0), 1);
  CHECK_REFUSED(load_sketch(model, farm.options({.backends = {mirror_backend()}})),
                "no worker offers the backend \"mirror\"");
}

}  // namespace
}  // namespace stagewise::test
