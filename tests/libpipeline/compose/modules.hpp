#pragma once

#include <algorithm>
#include <array>
#include <condition_variable>

#include <stagewise/stagewise.hpp>

#include "tests/support/chain.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sketch.hpp"

/// Small modules on vectors of floats.
namespace stagewise::test {

inline constexpr std::array both_executors{ExecutorKind::Dataflow, ExecutorKind::Linear};

inline TensorInfo vector_port(std::string name) {
  return {std::move(name), ElementType::Float32, Shape{free_size}};
}

/// y = x * factor + offset, where both are weights, in two stages.
inline Module affine(float factor, float offset) {
  return Module::operators(
      {.inputs = {vector_port("x")},
       .weights = {{"factor", floats({factor})}, {"offset", floats({offset})}},
       .nodes = {{"Mul", {"x", "factor"}, {"scaled"}}, {"Add", {"scaled", "offset"}, {"y"}}},
       .outputs = {"y"}},
      {.stages = 2});
}

/// y = a - b
inline Module subtract() {
  return Module::operators({.inputs = {vector_port("a"), vector_port("b")},
                            .nodes = {{"Sub", {"a", "b"}, {"y"}}},
                            .outputs = {"y"}});
}

/// y = x, after `hook` has seen x's first element.
inline Module relay(const std::function<void(float)>& hook, int concurrency = 1) {
  const auto function = [hook](const Tensors& inputs) {
    hook(inputs.at("x").values<float>()[0]);
    return Tensors{{"y", inputs.at("x")}};
  };
  return Module::function({vector_port("x")}, {vector_port("y")}, function, {concurrency});
}

/// y is 1000 less every x of the stream so far. Each x passes `before`, and each y `after`.
inline Builder countdown(const Module& before, const Module& after) {
  return Builder()
      .add("before", before)
      .add("count", subtract())
      .add("after", after)
      .input("x", {"before.x"})
      .connect("before.y", "count.b")
      .state("count.y", "count.a", floats({1000}))
      .connect("count.y", "after.x")
      .output("y", "after.y");
}

inline Module identity() {
  return relay([](float) {}, 0);
}

/// Keeps a stage busy with the requests whose x is one value, until it is released.
class Hold {
 public:
  explicit Hold(float held) : held_(held) {}

  Module module(int concurrency = 1) {
    return relay([this](float value) { pass(value); }, concurrency);
  }

  void pass(float value) {
    std::unique_lock lock(mutex_);
    seen_.push_back(value);
    changed_.notify_all();
    // A test that throws never releases, and its pipeline's destructor would wait for good.
    if (!changed_.wait_for(lock, std::chrono::minutes(1),
                           [&] { return value != held_ || is_released_; })) {
      throw Error("the test did not release its held request");
    }
  }

  void wait_until_seen(float value) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return std::ranges::count(seen_, value) > 0; });
  }

  void wait_until_held() { wait_until_seen(held_); }

  void release() {
    const std::lock_guard lock(mutex_);
    is_released_ = true;
    changed_.notify_all();
  }

  std::vector<float> seen() {
    const std::lock_guard lock(mutex_);
    return seen_;
  }

 private:
  float held_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<float> seen_;
  bool is_released_ = false;
};

inline Tensors request_of(float value) {
  return {{"x", floats({value})}};
}

inline float answer_of(std::future<Tensors> result) {
  return result.get().at("y").values<float>()[0];
}

}  // namespace stagewise::test
