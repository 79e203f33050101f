#include "tests/support/ways.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {

std::vector<Options> all_ways() {
  // Each load reads the cache's folder, which would gather thousands of tiny files.
  static const Farm farm(2, Farm::Wiring::Loopback, {"--cache-size", "256KiB"});
  return {{.stages = 1},
          {.stages = 3, .threads = 4},
          {.stages = 3, .executor = ExecutorKind::Linear},
          {.stages = 200, .threads = 1},
          farm.options({.stages = 2}),
          farm.options({.stages = 200})};
}

std::string describe(const Options& way) {
  return fmt::format("{} stages, {} threads, {} workers, {}", way.stages, way.threads,
                     way.workers.size(),
                     way.executor == ExecutorKind::Linear ? "linear" : "dataflow");
}

void check_ways(const Sketch& model, std::vector<Tensors> requests,
                const std::vector<Options>& ways) {
  if (requests.empty()) {
    requests.push_back(model.request);
  }
  const Folder folder;
  const std::filesystem::path file = model.save(folder / "model.onnx");
  for (const Options& way : ways) {
    INFO(describe(way));
    Pipeline pipeline = load(file, way);
    std::vector<std::future<Tensors>> results;
    results.reserve(requests.size());
    for (const Tensors& request : requests) {
      results.push_back(pipeline.submit(request));
    }
    for (std::size_t number = 0; number < requests.size(); ++number) {
      CHECK_RIGHT(results[number].get(), model.evaluate(requests[number]));
    }
  }
}

}  // namespace stagewise::test
