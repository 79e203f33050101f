#include "libpipeline/python/native/bindings.hpp"

using namespace stagewise;
using namespace stagewise::python;

namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT
  // A stage that never returns keeps its objects to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_tensors(module);
  bind_composition(module);
  bind_imports(module);
  bind_pipeline(module);
  bind_generation(module);
  bind_session(module);

  module.attr("version") = STAGEWISE_VERSION;
  module.def("leave_interpreter", leave_interpreter);
  module.def("is_runtime_thread", is_runtime_thread);
  nb::class_<BackendInfo>(module, "BackendInfo")
      .def_ro("name", &BackendInfo::name)
      .def_ro("is_usable", &BackendInfo::is_usable)
      .def_ro("description", &BackendInfo::description);
  module.def("list_backends", list_backends, WithoutLock());
}
