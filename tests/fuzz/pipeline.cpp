// Pipeline files and files of hosts, up to a pipeline that is built.

#include <stagewise/pipeline.hpp>

#include "libpipeline/pipeline_file/pipeline_file.hpp"
#include "libpipeline/planning/hosts.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/random_model.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  [[maybe_unused]] static const auto model =
      test::RandomModel(1).model().save(workplace() / "model.onnx");
  // A file may name any library to load and any file to read, so paths stay in this folder.
  std::string text(input);
  std::erase_if(text, [](char letter) { return letter == '/' || letter == '\\'; });
  const std::filesystem::path file = test::write_file(workplace() / "pipeline.yaml", text);
  if (text.find("hosts:") != std::string::npos) {
    read_hosts(file, usual_host(2, 1), {"cpu"});
  } else {
    load(file, {.threads = 1, .executor = ExecutorKind::Linear});
  }
}
