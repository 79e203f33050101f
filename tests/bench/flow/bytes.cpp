// Whether the bound on bytes holds. The tensors count themselves, so the pipeline's own accounts
// are not taken on trust.

#include <atomic>
#include <thread>

#include "tests/bench/flow/flow.hpp"

namespace stagewise::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t mebibyte = 1 << 20;
constexpr std::int64_t tensor_mebibytes = 4;
constexpr std::int64_t bound_mebibytes = 64;
constexpr int requests = 256;

/// Makes large tensors, and knows how many have been alive at once.
class Census {
 public:
  Tensor make() {
    Tensor memory(ElementType::Float32, {tensor_mebibytes * mebibyte / 4});
    const int now = ++alive_;
    for (int most = most_; most < now && !most_.compare_exchange_weak(most, now);) {
    }
    const std::shared_ptr<void> owner(memory.bytes().data(), [this, memory](void*) { --alive_; });
    return Tensor::borrow(memory.type(), memory.shape(), owner.get(), owner);
  }

  std::int64_t peak_mebibytes() const { return most_ * tensor_mebibytes; }

 private:
  std::atomic<int> alive_ = 0;
  std::atomic<int> most_ = 0;
};

/// The reader takes a few results, stops for a second, and then reads the rest.
void stream_through(const std::vector<Module>& modules, const std::function<Tensor()>& input) {
  Pipeline pipeline =
      chain(modules).build({.in_flight = requests, .in_flight_bytes = bound_mebibytes * mebibyte});
  Queue queue = pipeline.open_queue();
  const std::jthread producer([&] {
    for (int number = 0; number < requests; ++number) {
      queue.push({{"x", input()}});
    }
    queue.close();
  });
  for (int read = 1; queue.pop(); ++read) {
    std::this_thread::sleep_for(read == requests / 8 ? 1s : 0s);
  }
}

}  // namespace

void measure_byte_bounds() {
  for (const bool expands : {false, true}) {
    Census census;
    const Module expand = function_of([&](const Tensor&) { return census.make(); });
    const Module slow = function_of([&](const Tensor&) {
      std::this_thread::sleep_for(5ms);
      return census.make();
    });
    stream_through(expands ? std::vector{expand, slow} : std::vector{slow},
                   [&] { return expands ? Tensor(ElementType::Float32, {1}) : census.make(); });
    print_row(expands ? "A stage that expands 4 bytes to 4 MiB, before a slow one"
                      : "A fast producer of 4 MiB tensors, into a slow stage",
              fmt::format("At most {} MiB alive, under a bound of {} MiB", census.peak_mebibytes(),
                          bound_mebibytes));
  }
}

}  // namespace stagewise::bench
