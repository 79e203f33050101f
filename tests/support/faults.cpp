#include "tests/support/faults.hpp"

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include "graph/base/error.hpp"
#include "libpipeline/core/comparison.hpp"
#include "tests/support/sketch.hpp"

namespace stagewise::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t width = 256;
constexpr std::size_t kinds_of_input = 7;

/// "y" is the result of six layers, "items" is each of "list" plus 1, and "total" sums up "step".
Builder pipeline_of(unsigned seed) {
  OperatorGraph layers{.inputs = {{"h0", ElementType::Float32, Shape{8, width}}},
                       .outputs = {"h6"}};
  for (unsigned layer = 0; layer < 6; ++layer) {
    const std::string weights = fmt::format("w{}", layer);
    layers.weights[weights] = random_floats({width, width}, 6 * seed + layer);
    layers.nodes.push_back(
        {"MatMul", {fmt::format("h{}", layer), weights}, {fmt::format("h{}", layer + 1)}});
  }
  const Module sum = Module::operators(
      {.inputs = {{"a", ElementType::Int64, Shape{1}}, {"b", ElementType::Int64, Shape{1}}},
       .nodes = {{"Add", {"a", "b"}, {"c"}}},
       .outputs = {"c"}});
  return Builder()
      .add("model", Module::operators(layers, {.stages = 3}))
      .add("split", test_module("split"))
      .add("add", test_module("add", {{"alpha", "1"}}))
      .add("all", Module::gather({{"y", ElementType::Float32, Shape{1}}}))
      .add("sum", sum)
      .input("x", {"model.h0"})
      .input("list", {"split.x"})
      .input("step", {"sum.b"})
      .connect("split.y", "add.x")
      .connect("add.y", "all.y")
      .state("sum.c", "sum.a", integers({0}))
      .output("y", "model.h6")
      .output("items", "all.y")
      .output("total", "sum.c");
}

Tensors request_number(std::uint64_t number) {
  const std::size_t kind = number % kinds_of_input;
  return {{"x", random_floats({8, width}, kind)},
          {"list", random_floats({static_cast<std::int64_t>(kind)}, kind)},
          {"step", integers({static_cast<std::int64_t>(number)})}};
}

/// One pipeline with a stream that is kept full, from its loading to its destruction.
class Traffic {
 public:
  Traffic(const Builder& builder, Options options, FaultTrial& trial) : trial_(trial) {
    Pipeline here = builder.build();
    for (std::size_t kind = 0; kind < kinds_of_input; ++kind) {
      expected_.push_back(here.run(request_number(kind)));
    }
    feeder_ =
        std::jthread([this, builder, options = std::move(options)](const std::stop_token& stop) {
          try {
            feed(builder.build(options), stop);
          } catch (const Error& error) {
            note_flaw(error.what());
            answered_ = UINT64_MAX;
          }
        });
  }

  /// Waits for the result of a request that has yet to be submitted.
  void wait_for_fresh_result() const {
    const std::uint64_t fresh = submitted_ + 1;
    wait_until("results flow again", [&] { return answered_ > fresh; });
  }

 private:
  void feed(Pipeline pipeline, const std::stop_token& stop) {
    Stream stream = pipeline.open_stream();
    for (; !stop.stop_requested(); ++submitted_) {
      const std::uint64_t number = submitted_;
      pipeline.submit(request_number(number),
                      [this, number](const Result& result) { check(number, result); },
                      {.stream = &stream});
      ++trial_.submitted;
    }
    pipeline.drain();
  }

  void check(std::uint64_t number, const Result& result) {
    Tensors expected = expected_[number % kinds_of_input];
    expected["total"] = integers({static_cast<std::int64_t>(number * (number + 1) / 2)});
    const std::string flaw = number != answered_++ ? "it came out of turn"
                             : result.error        ? result.error->what()
                                                   : difference(result.outputs, expected);
    if (flaw.empty()) {
      ++trial_.right;
    } else {
      note_flaw(fmt::format("request {}: {}", number, flaw));
    }
  }

  void note_flaw(const std::string& flaw) {
    trial_.first_flaw = trial_.first_flaw.empty() ? flaw : trial_.first_flaw;
  }

  FaultTrial& trial_;
  std::vector<Tensors> expected_;
  std::atomic<std::uint64_t> submitted_ = 0;
  std::atomic<std::uint64_t> answered_ = 0;
  std::jthread feeder_;
};

}  // namespace

std::vector<WorkerFault> faults_of(Farm& farm) {
  const auto start = [&farm](std::size_t worker) { farm.start(worker); };
  const auto signal = [&farm](int number) {
    return [&farm, number](std::size_t worker) { farm.process(worker).signal(number); };
  };
  std::vector<WorkerFault> faults{{"kill", signal(SIGKILL), start},
                                  {"freeze", signal(SIGSTOP), signal(SIGCONT)},
                                  {"restart", start, [](std::size_t) {}},
                                  {"SIGTERM", signal(SIGTERM), start}};
  if (farm.can_partition()) {
    faults.push_back({"partition", [&farm](std::size_t worker) { farm.set_cut_off(worker, true); },
                      [&farm](std::size_t worker) { farm.set_cut_off(worker, false); }});
  }
  return faults;
}

const WorkerFault& choose_fault(const std::vector<WorkerFault>& kinds, int number, int faults,
                                std::mt19937& random) {
  return kinds[faults <= std::ssize(kinds) * 2 ? number % kinds.size() : random() % kinds.size()];
}

FaultTrial stream_through_faults(Farm& farm, int faults, unsigned seed, const Failover& failover) {
  FaultTrial trial;
  std::mt19937 random(seed);
  std::vector<WorkerFault> kinds = faults_of(farm);
  if (faults < std::ssize(kinds)) {
    // Too few to try each kind, so the seed chooses.
    std::ranges::shuffle(kinds, random);
  }
  std::unique_ptr<Traffic> traffic;
  for (int number = 0; number < faults; ++number) {
    const bool is_in_setup = number % 4 == 0;
    if (is_in_setup) {
      // Its weights are new to the workers.
      traffic.reset();
      traffic = std::make_unique<Traffic>(pipeline_of(seed + number),
                                          farm.options({.failover = failover}), trial);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % (is_in_setup ? 40 : 600)));
    const WorkerFault& fault = choose_fault(kinds, number, faults, random);
    const std::size_t worker = random() % farm.size();
    const Clock::time_point struck = Clock::now();
    fault.strike(worker);
    traffic->wait_for_fresh_result();
    trial.recoveries[fault.name + (is_in_setup ? ", in set-up" : "")].push_back(
        std::chrono::duration<double>(Clock::now() - struck).count());
    // Lets every request that has met this fault end. One that also met the next would be failed
    // on purpose, lest it take the last of three workers.
    traffic->wait_for_fresh_result();
    fault.heal(worker);
  }
  traffic.reset();
  return trial;
}

}  // namespace stagewise::test
