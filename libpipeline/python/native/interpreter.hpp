#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <future>
#include <memory>

#include <stagewise/error.hpp>

#include "graph/base/non_copyable.hpp"

/// Living beside the interpreter's lock. A thread that asks for it while the interpreter shuts down
/// would be unwound through frames that cannot be, so here it sleeps until the process ends.
namespace stagewise::python {

namespace nb = nanobind;

/// Lets go of the lock for a while.
class Unlocked : NonCopyable {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  ~Unlocked();

 private:
  PyThreadState* state_;
};

using WithoutLock = nb::call_guard<Unlocked>;

/// Takes it, on any thread. Throws once the interpreter has been left.
class Locked : NonCopyable {
 public:
  Locked();
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// From now on, no thread of ours enters it.
void leave_interpreter();

/// Whether this is a thread of the runtime, which must not wait for its pipeline to end.
bool is_runtime_thread();
/// Whether this is the thread that handles signals. It needs the lock.
bool is_main_thread();

/// A reference that any thread may drop, without the lock.
using Held = std::shared_ptr<PyObject>;
Held hold(nb::handle object);

/// Lets go of the objects whose last `Held` has gone. It needs the lock.
void release_dropped();

/// With the lock. A string for a result is the message of a failure, and is thrown.
nb::object call(const Held& function, const nb::tuple& arguments);

/// What a caller is to see: the exception of a Python stage, or else a `stagewise.Error`.
nb::object exception_for(const Error& error);

/// Waits without the lock. Throws what a signal's handler raises, such as KeyboardInterrupt.
template <typename Future>
void wait_for(const Future& future) {
  const auto is_ready_soon = [&] {
    const Unlocked unlocked;
    return future.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!is_ready_soon()) {
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
  }
}

}  // namespace stagewise::python
