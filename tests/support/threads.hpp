#pragma once

#include "graph/backend/backend.hpp"

namespace stagewise::test {

/// The context in which a test runs a program without a pipeline around it.
struct Threads : RunContext {
  explicit Threads(int wanted) : count(wanted) {}
  int parallelism() const override { return count; }
  NodeLog* log() const override { return nodes; }

  int count;
  NodeLog* nodes = nullptr;
};

}  // namespace stagewise::test
