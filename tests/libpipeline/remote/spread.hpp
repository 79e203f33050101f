#pragma once

#include "tests/libpipeline/compose/modules.hpp"
#include "tests/support/farm.hpp"

namespace stagewise::test {

inline constexpr std::int64_t mebibyte = 1 << 20;

/// A module of the tests' library, on those workers.
inline Module on(const Words& workers, const std::string& name, const Settings& settings = {}) {
  return test_module(name, settings).with({.workers = workers});
}

inline std::vector<float> values_of(const Tensors& outputs) {
  return to_vector<float>(outputs.at("y"));
}

/// What "note_process" notes there.
inline float mark_of(const Farm& farm, std::size_t worker) {
  return static_cast<float>(farm.process(worker).id());
}

inline void wait_for_log(const Farm& farm, std::size_t worker, const std::string& part) {
  wait_until("a worker logs " + part,
             [&] { return farm.process(worker).errors().find(part) != std::string::npos; });
}

/// `count` products in a row, each with 1 MiB of weights.
inline Sketch products(int count) {
  Sketch model;
  OperandIndex value = model.input("x", random_floats({4, 512}, 1));
  for (int layer = 0; layer < count; ++layer) {
    value = model.named(fmt::format("h{}", layer), "MatMul", {value, model.weights({512, 512})});
  }
  model.output(value);
  return model;
}

}  // namespace stagewise::test
