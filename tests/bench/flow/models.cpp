// Models in a chain, against the same models on their own.

#include <algorithm>
#include <numeric>

#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {
namespace {

/// With one request in flight, or with as many as the pipeline takes.
double seconds_per_request(Pipeline& pipeline, const Tensor& input, bool is_alone) {
  const Tensors request{{pipeline.inputs().at(0).name, input}};
  pipeline.run(request);
  const Clock::time_point start = Clock::now();
  int count = 0;
  for (; seconds_since(start) < 2 || count % pipeline.options().threads != 0; ++count) {
    std::future<Tensors> result = pipeline.submit(request);
    if (is_alone) {
      result.get();
    }
  }
  pipeline.drain();
  return seconds_since(start) / count;
}

}  // namespace

void measure_chained_models(const std::vector<std::filesystem::path>& files) {
  std::vector<Pipeline> pipelines;
  pipelines.reserve(files.size() + 1);
  for (const std::filesystem::path& file : files) {
    pipelines.push_back(load(file));
  }
  const Tensor input(ElementType::Float32, pipelines[0].inputs().at(0).shape.value());
  std::vector<Module> modules;
  for (const std::filesystem::path& file : files) {
    modules.push_back(Module::model(file));
    // A classifier's scores are no input for the next, so this turns them into one.
    modules.push_back(
        function_of([next = &input](const Tensor&) { return *next; }, {.concurrency = 0}));
  }
  modules.pop_back();
  pipelines.push_back(chain(modules).build());

  for (const bool is_alone : {true, false}) {
    std::vector<double> best(pipelines.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < 5; ++round) {
      for (std::size_t side = 0; side < pipelines.size(); ++side) {
        best[side] = std::min(best[side], seconds_per_request(pipelines[side], input, is_alone));
      }
    }
    const double sum = std::accumulate(best.begin(), best.end() - 1, 0.0);
    print_row(fmt::format("{} chained models, {}", files.size(),
                          is_alone ? "one request at a time" : "streaming"),
              fmt::format("{:.1f} ms a request, {:.2f} times the sum of their times alone",
                          1000 * best.back(), best.back() / sum));
  }
}

}  // namespace stagewise::bench
