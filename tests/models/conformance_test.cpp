// ONNX's own cases: FOLDER/SET/NAME/{model.onnx,test_data_set_N/{input,output}_N.pb}.

#include <stagewise/pipeline.hpp>

#include "graph/onnx/reader.hpp"
#include "tests/models/models_folder.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

namespace fs = std::filesystem;

/// Of libonnx-testdata 1.12's cases. Raise it as operators are added.
constexpr int least_passing = 719;

/// Its expected values are truncated, where ONNX has since settled on rounding to the nearest.
constexpr std::string_view outdated_case = "test_cast_FLOAT_to_BFLOAT16";

Tensors read_tensors(const fs::path& data, std::string_view role,
                     const std::vector<TensorInfo>& ports) {
  Tensors tensors;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    const std::string bytes = read_file(data / fmt::format("{}_{}.pb", role, port));
    const Tensor stored = decode_tensor_proto(bytes_of(bytes));
    Tensor& tensor = tensors[ports[port].name] = stored;
    // Older releases store the bits of bfloat16 as uint16.
    if (ports[port].type == ElementType::BFloat16 && stored.type() == ElementType::UInt16) {
      tensor = allocate_tensor(ElementType::BFloat16, stored.shape());
      copy_bytes(stored, tensor);
    }
  }
  return tensors;
}

/// False if the case is declined by name. A wrong result or any other error fails the test.
bool passes(const fs::path& folder) {
  INFO(folder.filename().string());
  try {
    Pipeline pipeline = load(folder / "model.onnx", {.executor = ExecutorKind::Linear});
    for (const std::string& name : names_in(folder)) {
      if (name.starts_with("test_data_set")) {
        const Tensors results =
            pipeline.run(read_tensors(folder / name, "input", pipeline.inputs()));
        CHECK_RIGHT(results, read_tensors(folder / name, "output", pipeline.outputs()));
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

TEST_SUITE("conformance") {
  TEST_CASE("every case is right or declined by name") {
    const auto root = models_folder();
    if (!root) {
      return;
    }
    int cases = 0;
    int passing = 0;
    for (const char* const set : {"node", "simple", "pytorch-converted", "pytorch-operator"}) {
      for (const std::string& name : names_in(*root / set)) {
        ++cases;
        passing += name != outdated_case && passes(*root / set / name) ? 1 : 0;
      }
    }
    fmt::print("{} of {} conformance cases pass\n", passing, cases);
    CHECK_GE(passing, least_passing);
  }
}

}  // namespace
}  // namespace stagewise::test
