#include "libpipeline/python/native/interpreter.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

namespace stagewise::python {
namespace {

std::atomic<bool> has_left = false;

/// For a step in which the interpreter may end this thread.
template <typename Step>
auto or_sleep(const Step& step) {
  try {
    return step();
  } catch (const abi::__forced_unwind&) {
    while (true) {
      pause();
    }
  }
}

/// Keeps a runtime thread's Python state from call to call, which is faster, and keeps its locals.
struct Residence {
  ~Residence() {
    if (state != nullptr && !has_left) {
      or_sleep([this] {
        PyEval_RestoreThread(state);
        PyGILState_Release(PyGILState_UNLOCKED);
      });
    }
  }

  PyThreadState* state = nullptr;
};
thread_local Residence residence;

struct Dropped {
  static Dropped& all() {
    static auto* const dropped = new Dropped;
    return *dropped;
  }

  std::mutex mutex;
  std::vector<PyObject*> objects;
};

}  // namespace

Unlocked::~Unlocked() {
  or_sleep([this] { PyEval_RestoreThread(state_); });
}

Locked::Locked() {
  if (has_left) {
    throw Error("the interpreter is shutting down", ErrorKind::Closed);
  }
  if (PyGILState_GetThisThreadState() == nullptr) {
    or_sleep(PyGILState_Ensure);
    residence.state = PyEval_SaveThread();
  }
  state_ = or_sleep(PyGILState_Ensure);
}

void leave_interpreter() {
  has_left = true;
}

bool is_runtime_thread() {
  return residence.state != nullptr;
}

bool is_main_thread() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
}

Held hold(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* dropped) {
            const std::lock_guard lock(Dropped::all().mutex);
            Dropped::all().objects.push_back(dropped);
          }};
}

void release_dropped() {
  std::vector<PyObject*> objects;
  {
    const std::lock_guard lock(Dropped::all().mutex);
    objects.swap(Dropped::all().objects);
  }
  for (PyObject* const object : objects) {
    or_sleep([object] { Py_DECREF(object); });
  }
}

nb::object call(const Held& function, const nb::tuple& arguments) {
  release_dropped();
  nb::object result =
      nb::steal(or_sleep([&] { return PyObject_CallObject(function.get(), arguments.ptr()); }));
  if (!result.is_valid()) {
    throw Error(nb::python_error().what());
  }
  if (nb::isinstance<nb::str>(result)) {
    throw Error(nb::cast<std::string>(result));
  }
  return result;
}

nb::object exception_for(const Error& error) {
  const std::string_view message = error.what();
  return nb::module_::import_("stagewise._errors")
      .attr("exception_for")(nb::bytes(message.data(), message.size()),
                             static_cast<int>(error.kind()), static_cast<int>(error.fault()));
}

}  // namespace stagewise::python
