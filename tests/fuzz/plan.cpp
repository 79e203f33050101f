// Saved plans. One that is taken must run, and give the model's results.

#include "libpipeline/compile/saved_plan.hpp"
#include "libpipeline/core/comparison.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/random_model.hpp"

void stagewise::fuzz::try_input(std::string_view input) {
  static const test::Sketch model = test::RandomModel(1).model();
  static const Tensors expected = model.expected();
  static const std::filesystem::path file = model.save(workplace() / "model.onnx");
  static const std::string hash = hash_of_model(file);

  // No mutation would find the model's hash.
  std::string text(input);
  constexpr std::string_view key = R"("xxh3": ")";
  if (const std::size_t place = text.find(key); place != std::string::npos) {
    text.replace(place + key.size(), hash.size(), hash);
  }
  Pipeline pipeline = load(file, {.plan = test::write_file(workplace() / "plan.json", text),
                                  .threads = 1,
                                  .executor = ExecutorKind::Linear});
  for (const auto& [name, result] : pipeline.run(model.request)) {
    if (expected.contains(name) && !difference(result, expected.at(name)).empty()) {
      report(difference(result, expected.at(name)));
    }
  }
}
