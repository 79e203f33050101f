// Loading and warming up the versions of models.

#include "libpipeline/serve/models/store.hpp"

#include <stagewise/backend.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

/// A model of one operation, from "x" to "y".
void save_model(const std::filesystem::path& file, const std::string& type, const Tensor& input) {
  create_directories(file.parent_path());
  Sketch model;
  model.output(model.named("y", type, {model.input("x", input)}));
  model.save(file);
}

TEST_CASE("one model of a repository is listed as it is among all") {
  const Folder root;
  for (const char* const file : {"plain/1/model.onnx", "twice/model.onnx", "twice.onnx"}) {
    write_file(root / file, "any");
  }
  const auto all = serve::list_repository(root.path());
  CHECK_CONTAINS(all.at("twice").problem, "another model of that name");
  for (const std::string name : {"plain", "twice"}) {
    CHECK(serve::list_repository(root.path(), name) == std::map{std::pair(name, all.at(name))});
  }
  CHECK(serve::list_repository(root.path(), "").empty());
}

TEST_CASE("a warm-up calls no function, not even one that replaces a node") {
  const Folder folder;
  save_model(folder / "model.onnx", "Identity", Tensor(ElementType::UInt8, {4}));
  const auto runs_in_warm_up = [&](std::string_view more) {
    const auto file = write_file(folder / "pipeline.yaml", fmt::format(R"(
stagewise: 1
inputs: [x]
modules:
  only: {{model: model.onnx, inputs: {{x: x}}{}}}
outputs: {{y: only.y}}
)",
                                                                       more));
    serve::ServedModel model("model", 1, file, {}, {});
    model.warm_up(nullptr);
    return sum_of<std::uint64_t>(model.pipeline().metrics().stages, &StageMetrics::requests);
  };
  CHECK_GT(runs_in_warm_up(""), 0);
  CHECK_EQ(runs_in_warm_up(", replace: {Identity: {use: decode_image}}"), 0);
}

TEST_CASE(
    "a version whose warm-up lacked memory or workers is tried again, and a broken one is not") {
  static std::exception_ptr fault;
  add_backend("ailing", [](const Settings&) {
    const auto compile = [](const OperatorGraph& graph, Precision) -> Function {
      return [name = graph.outputs[0]](const Tensors&) {
        if (fault) {
          std::rethrow_exception(fault);
        }
        return Tensors{{name, floats({0, 0})}};
      };
    };
    return CustomBackend{"", [](const OperatorGraph&) { return std::nullopt; }, compile};
  });
  const Error no_worker("no worker is left", ErrorKind::Failed, Fault::Runtime);
  for (const auto& [cause, may_pass] : {std::pair(std::make_exception_ptr(std::bad_alloc()), true),
                                        {std::make_exception_ptr(no_worker), true},
                                        {std::make_exception_ptr(Error("broken")), false}}) {
    const Folder root;
    const auto add_version = [&](const std::string& number) {
      save_model(root / "model" / number / "model.onnx", "Neg", floats({1, 2}));
    };
    add_version("2");
    serve::ModelStore store({.repository = root.path()}, {{.place = {{"Neg", "ailing"}}}});

    fault = cause;
    add_version("3");
    CHECK_REFUSED(store.load("model"), "it loads, but fails when it runs");
    CHECK_EQ(store.find("model")->version(), "2");

    // A change to another version's files stands in for the pause before the next try.
    fault = nullptr;
    add_version("1");
    store.poll();
    store.poll();
    CHECK_EQ(store.find("model")->version(), may_pass ? "3" : "2");
  }
}

}  // namespace
}  // namespace stagewise::test
