// The cost of the actors themselves, busy and idle.

#include <tbb/flow_graph.h>

#include <algorithm>
#include <deque>
#include <list>
#include <thread>

#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {
namespace {

constexpr int stages = 8;
constexpr int in_flight = 64;
constexpr int rounds = 5;

Tensor pass_on(const Tensor& tensor) {
  return tensor;
}

Pipeline trivial_pipeline(RunsOn runs_on) {
  return chain(std::vector(stages, function_of(pass_on, {.runs_on = runs_on})))
      .build({.in_flight = in_flight});
}

/// The same chain as serial `tbb::flow` nodes, which ends in a promise too.
class FlowGraph {
 public:
  FlowGraph() {
    for (int stage = 0; stage < stages; ++stage) {
      nodes_.emplace_back(graph_, tbb::flow::serial, [stage](const Message& message) {
        Message next{pass_on(message.tensor), message.promise};
        if (stage == stages - 1) {
          next.promise->set_value({{"y", next.tensor}});
        }
        return next;
      });
      if (stage > 0) {
        tbb::flow::make_edge(*std::next(nodes_.rbegin()), nodes_.back());
      }
    }
  }

  std::future<Tensors> submit(const Tensors& inputs) {
    const Message message{inputs.at("x"), std::make_shared<std::promise<Tensors>>()};
    std::future<Tensors> result = message.promise->get_future();
    nodes_.front().try_put(message);
    return result;
  }

  void drain() { graph_.wait_for_all(); }

 private:
  struct Message {
    Tensor tensor;
    std::shared_ptr<std::promise<Tensors>> promise;
  };

  tbb::flow::graph graph_;
  std::list<tbb::flow::function_node<Message, Message>> nodes_;
};

/// Requests a second, with `window` of them under way.
template <typename Chain>
double rate_of(Chain& measured, std::size_t window) {
  const Tensors request{{"x", Tensor(ElementType::Float32, {1})}};
  std::deque<std::future<Tensors>> pending;
  const Clock::time_point start = Clock::now();
  int done = 0;
  for (; seconds_since(start) < 0.5; ++done) {
    while (pending.size() < window) {
      pending.push_back(measured.submit(request));
    }
    pending.front().get();
    pending.pop_front();
  }
  const double rate = done / seconds_since(start);
  measured.drain();
  return rate;
}

struct Best {
  template <typename Chain>
  void measure(Chain& measured) {
    alone = std::max(alone, rate_of(measured, 1));
    streaming = std::max(streaming, rate_of(measured, in_flight));
  }

  void print(std::string_view name) const {
    print_row(fmt::format("{} trivial stages, {}", stages, name),
              fmt::format("{:.1f} µs a hop, {:.0f} thousand requests a second",
                          1e6 / alone / stages, streaming / 1000));
  }

  double alone = 0;
  double streaming = 0;
};

}  // namespace

void measure_hops() {
  Pipeline handlers = trivial_pipeline(RunsOn::Handler);
  Pipeline pooled = trivial_pipeline(RunsOn::ComputeThread);
  FlowGraph peer;
  std::array<Best, 3> best;
  for (int round = 0; round < rounds; ++round) {
    best[0].measure(handlers);
    best[1].measure(pooled);
    best[2].measure(peer);
  }
  best[0].print("in their handlers");
  best[1].print("on compute threads");
  best[2].print("as `tbb::flow` nodes");
}

void measure_idling() {
  Pipeline pipeline = trivial_pipeline(RunsOn::ComputeThread);
  rate_of(pipeline, in_flight);
  const Clock::time_point start = Clock::now();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(3));
  const double busy = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  print_row("An idle pipeline",
            fmt::format("{:.2f}% of a core", 100 * busy / seconds_since(start)));
}

}  // namespace stagewise::bench
