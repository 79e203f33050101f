// Control flow, break operations, sequences and parts of models, through files and whole pipelines.

#include <algorithm>

#include <stagewise/stagewise.hpp>

#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/control_flow.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

using Cases = std::vector<std::pair<Tensors, Tensors>>;

void check_cases(const Sketch& model, const Cases& cases) {
  const Folder folder;
  const auto file = model.save(folder / "model.onnx");
  for (const Options& way : all_ways()) {
    INFO(describe(way));
    Pipeline pipeline = load(file, way);
    for (const auto& [request, expected] : cases) {
      CHECK_RIGHT(pipeline.run(request), expected);
    }
  }
}

TEST_CASE(
    "a branch in a loop reads values from two scopes out, across cuts, with any number of trips") {
  check_cases(
      growing_loop(),
      {{{{"x", floats({1, 2})}, {"n", count(3)}},
        {{"y", floats({-1, -2, -2, -4, -7, -2, -4})}, {"trips", integers({0, 1, 2})}}},
       {{{"x", floats({5})}, {"n", count(0)}}, {{"y", floats({-5})}, {"trips", integers({})}}},
       {{{"x", floats({})}, {"n", count(1)}}, {{"y", floats({})}, {"trips", integers({0})}}}});
  using Stages = std::vector<std::vector<std::string>>;
  CHECK(nodes_of(load_sketch(growing_loop())) == Stages{{"doubled"}, {"all"}, {"y", "trips"}});
}

TEST_CASE("an endless loop stops at its deadline, and the pipeline goes on") {
  const Sketch model = endless_loop();
  Pipeline pipeline = load_sketch(model, {.threads = 1, .in_flight = 1});
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  CHECK_REFUSED(pipeline.run({{"go", flag(true)}}, {.deadline = deadline}), "deadline");
  CHECK_RIGHT(pipeline.run({{"go", flag(false)}}).at("y"), Tensor::of<float>({}, {1}));
}

/// The condition chooses between x, and x reshaped in a way that does not suit it.
Sketch risky_branch(const std::function<OperandIndex(Sketch&)>& condition) {
  Sketch model;
  model.input("x", floats({1, 2, 3}));
  Body safe("safe.");
  Body risky("risky.");
  const auto wrong = risky.named("wrong", "Reshape", {risky.outer("x"), risky.list({2})});
  model.output(model.named(
      "y", "If", {condition(model)},
      {{"then_branch", safe.giving({safe.outer("x")})}, {"else_branch", risky.giving({wrong})}}));
  return model;
}

TEST_CASE("a branch that does not suit its inputs fails only if it is taken") {
  const Sketch open = risky_branch([](Sketch& model) { return model.input("safe", flag(true)); });
  Pipeline pipeline = load_sketch(open);
  const Tensor y = pipeline.run(open.request).at("y");
  CHECK_RIGHT(y, floats({1, 2, 3}));
  CHECK_NE(y.bytes().data(), open.request.at("x").bytes().data());
  CHECK_REFUSED(pipeline.run({{"x", y}, {"safe", flag(false)}}),
                R"(If "y": Reshape "wrong": cannot reshape)");

  const Sketch decided = risky_branch([](Sketch& model) { return model.constant(flag(true)); });
  check_cases(decided, {{decided.request, {{"y", y}}}});
  CHECK(nodes_of(load_sketch(decided)) == std::vector<std::vector<std::string>>{{"y"}});
}

TEST_CASE("branches of different types are refused") {
  Sketch model;
  Body one("one.");
  Body other("other.");
  model.output(model.named("y", "If", {model.input("c", flag(true))},
                           {{"then_branch", one.giving({one.scalar(1)})},
                            {"else_branch", other.giving({other.list({1})})}}));
  CHECK_REFUSED(load_sketch(model), "is both float32 and int64");
}

TEST_CASE("a scan runs along any axis, in either direction, and over nothing") {
  Sketch model;
  Body body("body.");
  const auto state = body.formal();
  const auto sum = body.add("Add", {state, body.formal()});
  model.output(model.named(
      "total", "Scan",
      {model.constant(floats({0, 0})), model.input("x", floats({}), Shape{2, free_size})},
      {{"body", body.giving({sum, sum})},
       {"num_scan_inputs", std::int64_t{1}},
       {"scan_input_axes", Integers{-1}},
       {"scan_input_directions", Integers{1}},
       {"scan_output_axes", Integers{1}}}));
  model.output(model.named("sums", "Identity", {model.extra_output()}));
  const Tensor none(ElementType::Float32, {2, 0});
  check_cases(
      model,
      {{{{"x", Tensor::of<float>({2, 3}, {1, 2, 3, 10, 20, 30})}},
        {{"total", floats({6, 60})}, {"sums", Tensor::of<float>({2, 3}, {3, 5, 6, 30, 50, 60})}}},
       {{{"x", none}}, {{"total", floats({0, 0})}, {"sums", none}}}});
}

TEST_CASE("a shape from data is a break, one from shapes is not, and empty tensors pass") {
  Sketch model;
  const auto x = model.input("x", floats({1}), Shape{free_size});
  const auto same = model.named("same", "Reshape", {x, model.named("size", "Shape", {x})});
  const auto kept = model.named("kept", "Compress",
                                {same, model.named("positive", "Greater", {x, model.scalar(0)})});
  const auto number = model.named(
      "number", "ReduceSum", {model.named("whole", "Cast", {kept}, {{"to", std::int64_t{7}}})});
  model.output(model.named("y", "Expand", {model.scalar(1), number}));
  model.output(model.named("roots", "Sqrt", {kept}));
  check_cases(model, {{{{"x", floats({-1, 1, 4})}},
                       {{"y", floats({1, 1, 1, 1, 1})}, {"roots", floats({1, 2})}}},
                      {{{"x", floats({-1})}}, {{"y", floats({})}, {"roots", floats({})}}}});
  CHECK(nodes_of(load_sketch(model)) ==
        std::vector<std::vector<std::string>>{
            {"size", "same", "positive"}, {"kept"}, {"whole", "number", "roots"}, {"y"}});
}

TEST_CASE("sequences and optionals cross cuts and the model's own ports") {
  Sketch model;
  const auto list = model.input("list", floats({}));
  model.graph.facts[list] = {.type = ElementType::Float32, .is_sequence = true};
  const auto extra = model.input("extra", floats({1}));
  model.graph.facts[extra].is_optional = true;
  const auto last = model.add("Neg", {model.add("SequenceAt", {list, model.constant(count(-1))})});
  model.output(model.named("longer", "SequenceInsert", {model.add("Identity", {list}), last}));
  model.output(model.named("has", "OptionalHasElement", {extra}));
  model.output(model.named("again", "Identity", {extra}));
  const auto sequence = [](const std::vector<Tensor>& items) {
    return Tensor::sequence(ElementType::Float32, items);
  };
  const Tensor given = sequence({floats({1}), floats({2, 3})});
  const Tensor longer = sequence({floats({1}), floats({2, 3}), floats({-2, -3})});
  check_cases(model, {{{{"list", given}}, {{"longer", longer}, {"has", flag(false)}}},
                      {{{"list", given}, {"extra", floats({9})}},
                       {{"longer", longer}, {"has", flag(true)}, {"again", floats({9})}}}});

  Pipeline pipeline = load_sketch(model);
  CHECK_NE(pipeline.run({{"list", given}}).at("longer").items()->at(0).bytes().data(),
           given.items()->at(0).bytes().data());
  CHECK_REFUSED(pipeline.run({{"list", floats({})}}), "expects a sequence of float32");
  CHECK_REFUSED(pipeline.run({{"list", sequence({})}}), "index -1 is out of range");
}

TEST_CASE("a part of a model needs only its own operations and inputs") {
  Sketch model;
  const auto hidden = model.named("/encoder/hidden", "Abs", {model.input("x", floats({-3}))});
  const auto sum = model.named("sum", "Add", {hidden, model.input("shift", floats({10}))});
  model.output(model.named("y", "Neg", {model.named("mystery", "Frobnicate", {sum})}));
  const Folder folder;
  const auto file = model.save(folder / "model.onnx");

  Pipeline front = load(file, {.outputs = {"/encoder/hidden"}});
  CHECK_EQ(front.inputs().size(), 1);
  CHECK_RIGHT(front.run(model.request), {{"/encoder/hidden", floats({3})}});
  const Tensors between{{"/encoder/hidden", floats({-1})}, {"shift", floats({10})}};
  load(Module::model(file, {.inputs = {"/encoder/hidden"}, .outputs = {"sum"}}))
      .save(folder / "part.yaml");
  CHECK_RIGHT(load(folder / "part.yaml").run(between), {{"sum", floats({9})}});
  CHECK_REFUSED(load(file, {.outputs = {"hiden"}}),
                R"(no tensor "hiden"; the nearest names are "/encoder/hidden")");
  CHECK_REFUSED(load(file, {.inputs = {"mystery"}}), "does not give its type");

  const OperandIndex mystery = model.graph.operations[OperationIndex(2)].outputs[0];
  model.graph.facts[mystery] = {ElementType::Float32, Shape{1}};
  model.output(mystery);
  Pipeline back = load(model.save(file), {.inputs = {"mystery"}, .outputs = {"y"}});
  CHECK_RIGHT(back.run({{"mystery", floats({2})}}), {{"y", floats({-2})}});
}

}  // namespace
}  // namespace stagewise::test
