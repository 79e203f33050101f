#include "libpipeline/io/npz.hpp"
#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/farm.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

using namespace std::chrono_literals;

/// A folder with the test library, and models/scale.onnx, in which y = LeakyRelu(x * factor).
class Project : public Folder {
 public:
  Project() {
    Sketch model;
    const auto x = model.input("x", floats({1}), Shape{free_size});
    const auto factor = model.graph.add_operand("factor", Fact::of(floats({2})));
    model.output(model.named("y", "LeakyRelu", {model.named("scaled", "Mul", {x, factor})},
                             {{"alpha", 0.5F}}));
    write_file(*this / "models/amount.txt", "100");
    model.save(*this / "models/scale.onnx");
    std::filesystem::create_symlink(test_library(), *this / "libtest.so");
  }

  Pipeline open(std::string_view text, const Options& options = {}) const {
    return load(write_file(*this / "p.yaml", text), options);
  }
};

constexpr std::string_view plain = R"(stagewise: 1
inputs: [x]
modules:
  größe:
    model: models/scale.onnx
    inputs: {x: x}
outputs:
  y: größe.y
)";

/// `plain`, with one part of it replaced.
std::string edited(std::string_view from, std::string_view to) {
  std::string text(plain);
  for (std::size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

constexpr std::string_view everything = R"(stagewise: 1
options: {threads: 3, in_flight: 7, in_flight_bytes: 2 MiB}
inputs:
  x: {type: float32, shape: [any]}
modules:
  inner: {pipeline: models/inner.yml, inputs: {x: x}}
  replaced:
    model: models/scale.onnx
    replace:
      LeakyRelu: {use: add, library: libtest.so}
    inputs: {x: inner.y}
  offset: &offset
    use: add_from_file
    library: libtest.so
    with: {file: models/amount.txt}
    in_order: true
    inputs: {x: replaced.y}
  counter:
    <<: *offset
    inputs: {}
outputs: {y: offset.y, count: counter.y}
state:
  - {from: counter.y, to: counter.x, initial: 5, shape: [1]}
values: {inner/factors: three.npz}
)";

void check_everything(Pipeline pipeline, float factor) {
  Stream stream = pipeline.open_stream();
  stream.submit(request_of(0));
  CHECK_RIGHT(stream.submit(request_of(1)).get(),
              {{"y", floats({factor * 2 + 100.5F})}, {"count", floats({205})}});
  CHECK_EQ(pipeline.options().in_flight_bytes, 2 << 20);
  CHECK_EQ(pipeline.plan().parameters.at("inner/factors").stages.size(), 2);
}

TEST_CASE_FIXTURE(Project, "a file with every feature loads, saves, and loads again after a move") {
  write_file(*this / "models/inner.yml", R"(stagewise: 1
inputs: x
modules: {m: {model: scale.onnx, cuts: [scaled], inputs: {x: x}}}
outputs: {y: m.y}
parameters: {factors: {module: m, weights: [factor]}})");
  io::write_npz(*this / "three.npz", {{"factor", Tensor::of<double>({1}, {3})}});
  check_everything(open(everything), 3);
  Pipeline pipeline = open(everything, {.in_flight = 2});
  CHECK_EQ(pipeline.options().in_flight, 2);
  CHECK_EQ(pipeline.options().threads, 3);

  pipeline.set_params("inner/factors", {{"factor", floats({4})}});
  std::filesystem::create_directory(*this / "saved");
  pipeline.save(*this / "saved/again.yaml");
  const Folder elsewhere;
  std::filesystem::rename(path(), elsewhere / "moved");
  const auto saved = elsewhere / "moved/saved/again.yaml";
  check_everything(load(saved), 4);
  const std::string first = read_file(saved);
  load(saved).save(saved);
  CHECK_EQ(read_file(saved), first);
}

TEST_CASE_FIXTURE(Project, "what was built in code saves too, with its options and awkward names") {
  const std::string name = "null: [#1], \"é\"\n<<";
  const Batching batching{.size = 2, .delay = 1h};
  Pipeline built =
      Builder()
          .add("~", Module::pipeline(chain({affine(2, 1)}).parameters("true", "m0")))
          .add("batched", Module::model(*this / "models/scale.onnx", {.batching = batching}))
          .add("best", Module::builtin("top_k", {{"k", "1"}}).with({.runs_on = RunsOn::Handler}))
          .input(name, {"~.x"})
          .connect("~.y", "batched.x")
          .connect("batched.y", "best.scores")
          .output("<<", "best.values")
          .build();
  built.set_params("~/true", {{"offset", floats({7})}});
  built.save(*this / "built.yaml");
  Pipeline loaded = load(*this / "built.yaml");
  CHECK_EQ(loaded.options().in_flight, built.options().in_flight);
  CHECK_EQ(loaded.plan().stages.size(), 4);
  loaded.submit({{name, floats({0})}});
  CHECK_RIGHT(loaded.run({{name, floats({1, 3})}}), {{"<<", floats({26})}});

  load(*this / "models/scale.onnx", {.cuts = {"scaled"}}).save(*this / "model.yaml");
  CHECK_EQ(load(*this / "model.yaml").plan().stages.size(), 2);

  const std::vector<std::string> before = names_in(path());
  CHECK_REFUSED(chain({affine(5, 5), identity()}).build().save(*this / "no.yaml"),
                R"(module "m1": a function in the program's own code cannot be saved)");
  CHECK_REFUSED(built.save(*this / "built.onnx"), "must end in .yaml");
  CHECK(names_in(path()) == before);
}

TEST_CASE_FIXTURE(Project, "a file reads the same however an editor has saved it") {
  for (const std::string& text :
       {"\xef\xbb\xbf" + edited("\n", "\r\n"), edited("\n", "\r"), edited("\n", " \t\n\t\n"),
        edited("größe",
               "gr\xf6\xdf"
               "e"),
        "# A comment\n---\n" + std::string(plain) + "...\n"}) {
    CHECK_EQ(answer_of(open(text).submit(request_of(3))), 6);
  }
}

TEST_CASE_FIXTURE(Project, "each mistake in a file is named with its line") {
  const std::string_view model = "model: models/scale.onnx";
  const std::vector<std::array<std::string, 2>> cases{
      {"", "line 1: a pipeline file starts with its format version"},
      {edited("stagewise: 1", "stagewise: 2"),
       "line 1: stagewise: this release reads format version 1"},
      {edited("outputs", "Outputs"), R"(line 7: unknown key "Outputs")"},
      {edited("    model", "\tmodel"), "line 5: YAML is indented with spaces"},
      {edited("{x: x}", "{x: x"), "this is not valid YAML"},
      {edited("scale.onnx", "none.onnx"), "line 5: model: "},
      {edited("{x: x}", "{x: x, x: x}"), R"(line 6: the key "x" is given twice)"},
      {edited("{x: x}", "{z: x}"), R"(line 6: there is no input port "größe.z")"},
      {edited("{x: x}", "{z: x}"), R"(line 4: port "größe.x" is not connected)"},
      {edited("{x: x}", "{x: größe.y}"), "line 4: the graph has a cycle"},
      {edited("größe.y", "other.y"), R"(line 8: "other.y" names no module)"},
      {edited("    inputs", "    stages: two\n    inputs"),
       R"(line 6: stages: "two" is not a whole)"},
      {edited(model, "use: top"), R"(line 5: there is no module "top"; the built-in ones are)"},
      {edited(model, "use: top_k\n    with:\n      k: 1,5"),
       R"(line 7: top_k: setting "k": "1,5")"},
      {edited(model, "use: top_k\n    with:\n      K: 1"), R"(line 7: top_k has no setting "K")"},
      {edited(model, "use: add\n    library: none.so"), "line 5: cannot load the library"},
      {edited(model, "use: add\n    library: libtest.so"),
       R"(line 5: add: setting "alpha" is missing)"},
      {edited(model, "pipeline: p.yaml"), "p.yaml includes itself"},
      {edited("    inputs: {x: x}", "state: [{from: größe.y, to: größe.x}]"),
       "line 6: state: port"},
      {std::string(plain) + "---\nstagewise: 1", "line 10: a second YAML document"},
      {"a: &a [*a]", "line 1: an alias stands for something that holds it"},
      {std::string(500, '['), "nested more than"},
      {edited("inputs: [x]", "inputs:\u00a0[x]"), "line 2 has a no-break space"},
      {",", "line 1: "},
  };
  for (const auto& [text, message] : cases) {
    const std::string error = error_of([this, contents = text] { open(contents); });
    CHECK_CONTAINS(error, message);
    CHECK_CONTAINS(error, "p.yaml: line ");
  }
  CHECK_REFUSED(open(plain, {.stages = 2}), "cut module by module");

  std::string laughs = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 60; ++level) {
    laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  CHECK_REFUSED(open(laughs), "past 100000 entries");
}

TEST_CASE_FIXTURE(Project, "a file takes only the variables that it lists from the environment") {
  const std::string text = edited("models/", "${STAGEWISE_TEST_FOLDER}/");
  const std::string listed =
      text + R"(environment: {STAGEWISE_TEST_FOLDER: , STAGEWISE_TEST_THREADS: 3}
options:
  threads: ${STAGEWISE_TEST_THREADS}
)";
  CHECK_REFUSED(open(listed),
                R"(line 9: the environment variable "STAGEWISE_TEST_FOLDER" is not set)");
  setenv("STAGEWISE_TEST_FOLDER", "models", 1);
  CHECK_EQ(open(listed).options().threads, 3);
  CHECK_REFUSED(open(text), "${STAGEWISE_TEST_FOLDER}/scale.onnx");
  CHECK_REFUSED(open(text + "environment: {OTHER: 1}"), "is not among the variables");
  CHECK_REFUSED(open(edited("models/", "$${A}/") + "environment: {A: 1}"), "/${A}/scale.onnx");
  setenv("STAGEWISE_TEST_THREADS", "5", 1);
  open(listed).save(*this / "saved.yaml");
  setenv("STAGEWISE_TEST_THREADS", "1, in_flight: ${STAGEWISE_TEST_FOLDER}", 1);
  CHECK_REFUSED(open(listed), R"("1, in_flight: ${STAGEWISE_TEST_FOLDER}" is not a whole number)");
  unsetenv("STAGEWISE_TEST_FOLDER");
  unsetenv("STAGEWISE_TEST_THREADS");
  CHECK_EQ(load(*this / "saved.yaml").options().threads, 5);
}

TEST_CASE_FIXTURE(Project, "a file names workers and keys, which the caller overrides") {
  const Farm farm(2, Farm::Wiring::LoopbackWithKeys);
  std::filesystem::create_symlink(farm.keys(), *this / "keys");
  const std::string text = fmt::format("{}options:\n  keys: keys\n  workers: {}, {}", plain,
                                       farm.address(0), farm.address(1));
  Pipeline pipeline = open(text);
  CHECK_EQ(pipeline.hosts().size(), 3);
  CHECK_RIGHT(pipeline.run(request_of(3)), {{"y", floats({6})}});
  CHECK_EQ(open(text, {.workers = {farm.address(1)}}).hosts().size(), 2);
  pipeline.save(*this / "saved.yaml");
  CHECK(load(*this / "saved.yaml").hosts().empty());
}

}  // namespace
}  // namespace stagewise::test
