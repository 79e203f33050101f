// Models with results from ONNX Runtime: FOLDER/{cases,models}/NAME/{model.onnx,requests,expected},
// and models that must be refused: FOLDER/refusals/NAME.onnx.

#include "tests/models/models_folder.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/ways.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

void check_folder(const fs::path& folder, const Options& way) {
  INFO(folder.filename().string(), ": ", describe(way));
  Pipeline pipeline = load(folder / "model.onnx", way);
  std::map<std::string, std::future<Tensors>> results;
  for (const std::string& name : names_in(folder / "requests")) {
    results[name] = pipeline.submit(read_npz(folder / "requests" / name));
  }
  REQUIRE_FALSE(results.empty());
  for (auto& result : results) {
    CHECK_RIGHT(result.second.get(), read_npz(folder / "expected" / result.first));
  }
}

TEST_SUITE("shared") {
  TEST_CASE("each model is right in every way") {
    const auto root = models_folder();
    if (!root) {
      return;
    }
    for (const fs::path& group : {*root / "cases", *root / "models"}) {
      for (const std::string& name : names_in(group)) {
        for (const Options& way : all_ways()) {
          check_folder(group / name, way);
        }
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
    for (const auto& cause : causes) {
      CHECK_REFUSED(load(folder / (cause.first + ".onnx")).run(read_npz(folder / "request.npz")),
                    cause.second);
    }
  }
}

}  // namespace
}  // namespace stagewise::test
