// ONNX's own cases: FOLDER/SET/NAME/{model.onnx,test_data_set_N/{input,output}_N.pb}.

#include <algorithm>
#include <array>

#include <stagewise/pipeline.hpp>

#include "tests/models/case_data.hpp"
#include "tests/models/models_folder.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

/// Their expected values in Debian's libonnx-testdata are wrong: ONNX has corrected them since. In
/// 1.17, those of QLinearMatMul wrap around where they should saturate.
constexpr std::array<std::string_view, 5> corrected_cases{
    "test_maxunpool_export_with_output_shape", "test_qlinearmatmul_2D_int8_float16",
    "test_qlinearmatmul_2D_int8_float32", "test_qlinearmatmul_3D_int8_float16",
    "test_qlinearmatmul_3D_int8_float32"};

void check_result(const std::string& name, const Tensor& actual, const Tensor& expected) {
  // The distributions of random operators have tests of their own.
  if (name.find("bernoulli") != std::string::npos) {
    CHECK_EQ(describe(actual.type(), actual.shape()), describe(expected.type(), expected.shape()));
  } else if (expected.type() == ElementType::BFloat16) {
    // ONNX's own runner allows two steps of this type, since its reference rounds along the way.
    CHECK_RIGHT(actual, expected, {.relative = 0x1p-6, .scaled = 0});
  } else {
    CHECK_RIGHT(actual, expected);
  }
}

/// False if the case is declined by name. A wrong result or any other error fails the test.
bool passes(const fs::path& folder, const std::string& backend) {
  const std::string name = folder.filename();
  INFO(name);
  try {
    Pipeline pipeline = load(folder / "model.onnx",
                             {.executor = ExecutorKind::Linear, .backends = {backend, "cpu"}});
    for (const std::string& data : names_in(folder)) {
      if (data.starts_with("test_data_set")) {
        const Tensors results = pipeline.run(read_ports(folder / data, "input", pipeline.inputs()));
        const Tensors expected = read_ports(folder / data, "output", pipeline.outputs());
        REQUIRE_EQ(quote_keys(results), quote_keys(expected));
        for (const auto& [output, tensor] : expected) {
          check_result(name, results.at(output), tensor);
        }
      }
    }
    return true;
  } catch (const Error& error) {
    const std::string message = error.what();
    const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
    // Some CastLike cases declare another shape for this input than their data has.
    const bool is_malformed = says("input \"like\" is") && says("[1], but the model expects");
    CHECK_MESSAGE((says("support") || says("is ambiguous") || is_malformed), message);
    return false;
  }
}

/// The least numbers that must pass: of the cases with plain ports, and of the others.
void check_all_cases(int least_plain, int least_others,
                     std::span<const std::string_view> left_out = {}) {
  const auto root = models_folder();
  const auto backend = backend_under_test();
  if (!root || !backend) {
    return;
  }
  std::map<bool, int> cases;
  std::map<bool, int> passing;
  for (const char* const set : {"node", "simple", "pytorch-converted", "pytorch-operator"}) {
    for (const std::string& name :
         fs::exists(*root / set) ? names_in(*root / set) : std::vector<std::string>()) {
      const bool is_plain = has_plain_ports(*root / set / name / "model.onnx");
      ++cases[is_plain];
      const bool is_left_out = std::ranges::count(left_out, name) > 0;
      passing[is_plain] += !is_left_out && passes(*root / set / name, *backend) ? 1 : 0;
    }
  }
  fmt::print("{} of {} cases with plain ports pass, and {} of {} others\n", passing[true],
             cases[true], passing[false], cases[false]);
  CHECK_GE(passing[true], least_plain);
  CHECK_GE(passing[false], least_others);
}

TEST_CASE("libonnx-testdata 1.12 or later" * doctest::test_suite("conformance")) {
  check_all_cases(1026, 24, corrected_cases);
}

TEST_CASE("onnx 1.24" * doctest::test_suite("conformance_current")) {
  check_all_cases(1994, 29);
}

}  // namespace
}  // namespace stagewise::test
