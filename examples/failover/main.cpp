// failover MODEL PID ADDRESS...: streams through workers, kills the process of one halfway, and
// compares every result with this machine's own. The script `run` beside this starts it all.

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>

#include <stagewise/stagewise.hpp>

using namespace stagewise;

namespace {

constexpr int requests = 2000;

Tensors request_number(int number) {
  const float shade = static_cast<float>(number) / requests;
  return {{"image", Tensor::of({1, 1, 28, 28}, std::vector(784, shade))}};
}

bool agree(const Tensors& one, const Tensors& other) {
  return std::ranges::equal(one.at("logits").values<float>(), other.at("logits").values<float>(),
                            [](float a, float b) { return std::abs(a - b) < 1e-4F; });
}

void show_stages(const Pipeline& pipeline) {
  for (const HostInfo& host : pipeline.hosts()) {
    for (const std::size_t stage : host.stages) {
      std::cout << "  stage " << stage << " is on " << host.name << '\n';
    }
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 4 || std::stoi(arguments[2]) < 1) {
    throw Error("usage: failover MODEL PID ADDRESS...");
  }
  const auto say = [](const std::string& event) { std::cout << event + '\n'; };
  Pipeline here = load(arguments[1]);
  Pipeline spread = load(
      arguments[1],
      {.stages = 3, .workers = {arguments + 3, arguments + count}, .failover = {.on_event = say}});
  show_stages(spread);

  std::vector<Result> results;
  for (int number = 0; number < requests; ++number) {
    spread.submit(request_number(number),
                  [&](Result result) { results.push_back(std::move(result)); });
    if (number == requests / 2) {
      std::cout << "killing a worker, with " << spread.in_flight() << " requests in flight\n";
      kill(std::stoi(arguments[2]), SIGKILL);
    }
  }
  spread.drain();
  show_stages(spread);

  int right = 0;
  for (int number = 0; const Result& result : results) {
    const Tensors expected = here.run(request_number(number++));
    right += !result.error && agree(result.outputs, expected) ? 1 : 0;
  }
  std::cout << results.size() << " results came for " << requests << " requests, and " << right
            << " were right and in their turn\n";
  return right == requests ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
