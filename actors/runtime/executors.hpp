#pragma once

#include "actors/runtime/coordinator.hpp"

/// The two executors.
namespace stagewise {

/// A version that holds its programs itself, as the linear executor needs: it has no stage actors.
struct LinearVersion : Version {
  Programs programs;
};

/// A coordinator, and an actor for each stage. With `supervise`, stages may be on workers.
std::unique_ptr<Executor> make_dataflow_executor(Executor::Services services,
                                                 const Coordinator::Supervise& supervise = {});

/// Runs the stages one after another on the calling thread.
std::unique_ptr<Executor> make_linear_executor(Executor::Services services);

}  // namespace stagewise
