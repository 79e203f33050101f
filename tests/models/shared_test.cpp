// Models with results from ONNX Runtime, as FOLDER/GROUP/NAME/{model.onnx,requests,expected}, and
// models that must be refused, as FOLDER/refusals/NAME.onnx.

#include "libpipeline/compile/backend_registry.hpp"
#include "libpipeline/planning/planning.hpp"
#include "tests/libpipeline/report/layers.hpp"
#include "tests/models/models_folder.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/farm.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> groups_in(const fs::path& root) {
  return {root / "cases", root / "faults/cases", root / "models"};
}

void check_requests(const fs::path& folder, Pipeline& pipeline) {
  std::map<std::string, std::future<Tensors>> results;
  for (const std::string& name : names_in(folder / "requests")) {
    results[name] = pipeline.submit(read_npz(folder / "requests" / name));
  }
  REQUIRE_FALSE(results.empty());
  for (auto& result : results) {
    CHECK_RIGHT(result.second.get(), read_npz(folder / "expected" / result.first));
  }
}

void check_folder(const fs::path& folder) {
  INFO(folder.filename().string());
  const fs::path model = folder / "model.onnx";
  for (const Options& way : all_ways()) {
    INFO(describe(way));
    Pipeline pipeline = load(model, way);
    check_requests(folder, pipeline);
  }

  INFO("under a saved plan, profiled, and exported");
  const Folder scratch;
  const Cutting cutting{.cuts = {3}};
  write_plan(scratch / "plan.json", estimated_plan(model, cutting, backends_for()));
  Pipeline planned = load(model, {.plan = scratch / "plan.json"});
  planned.start_profiling();
  check_requests(folder, planned);
  const Report report = planned.report();
  const std::multiset<std::string> accounted = accounted_layers(report);
  for (const Operation& operation : read_model(model).graph.operations) {
    CHECK_MESSAGE(accounted.contains(operation.name), operation.label());
  }
  for (const char* const name : {"r.html", "r.trace.json", "r.dot", "r.onnx"}) {
    report.save(scratch / name);
  }
  // An export has its initializers' defaults for good.
  if (folder.filename() != "initializer_listed_as_input") {
    export_stages(model, cutting, backends_for(), scratch.path());
    Pipeline exported = load(scratch / "pipeline.yaml");
    check_requests(folder, exported);
  }
}

TEST_SUITE("placed") {
  TEST_CASE(
      "each model is right with its Conv and Neg on another backend, and with that preferred") {
    const auto root = models_folder();
    const auto backend = backend_under_test();
    if (!root || !backend) {
      return;
    }
    std::vector<Options> ways{{.backends = {*backend, "cpu"}}};
    if (backend == "ort") {
      ways.push_back({.place = {{"Conv", *backend}, {"Neg", *backend}}});
    }
    for (const fs::path& group : groups_in(*root)) {
      for (const std::string& name : names_in(group)) {
        if (backend == "ort" && name == "nearest_resize_tie") {
          continue;  // Its results are from a release that breaks ties otherwise than 1.24 does.
        }
        for (const Options& way : ways) {
          INFO(name, ", ", way.place.size(), " pins");
          Pipeline pipeline = load(group / name / "model.onnx", way);
          check_requests(group / name, pipeline);
        }
      }
    }
  }
}

TEST_SUITE("shared") {
  TEST_CASE("each model is right in every way") {
    const auto root = models_folder();
    if (!root) {
      return;
    }
    for (const fs::path& group : groups_in(*root)) {
      for (const std::string& name : names_in(group)) {
        check_folder(group / name);
      }
    }
  }

  TEST_CASE("each broken model is refused with its cause") {
    const auto root = models_folder();
    if (!root) {
      return;
    }
    const std::map<std::string, std::string> causes{
        {"cycle", "has a cycle"},
        {"empty", "is empty"},
        {"index_out_of_range", "index 7 is out of range"},
        {"lfs_pointer", "Git LFS pointer"},
        {"result_too_large", "is too large"},
        {"truncated", "it is truncated"},
        {"two_producers", "\"y\" has two producers"},
        {"undefined_tensor", "\"ghost\""},
        {"unknown_operator", "Frobnicate"},
        {"weight_shorter_than_its_shape", "too few for"},
        {"weights_file_missing", "\"absent.bin\": cannot find"},
        {"weights_outside_folder", "outside the model's folder"},
    };
    const fs::path folder = *root / "refusals";
    const Farm farm(2);
    for (const auto& cause : causes) {
      CHECK_REFUSED(load(folder / (cause.first + ".onnx")).run(read_npz(folder / "request.npz")),
                    cause.second);
      CHECK_REFUSED(load(folder / (cause.first + ".onnx"), farm.options())
                        .run(read_npz(folder / "request.npz")),
                    cause.second);
    }
  }
}

}  // namespace
}  // namespace stagewise::test
