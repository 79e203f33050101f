// The library's way to Python functions that are named by their import paths.

#include <nanobind/stl/filesystem.h>

#include "libpipeline/compose/blueprint.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

/// Calls a function of `stagewise._imports`, with the lock.
template <typename... Arguments>
nb::object call_imports(const char* name, const Arguments&... arguments) {
  return call(hold(nb::module_::import_("stagewise._imports").attr(name)),
              nb::make_tuple<nb::rv_policy::reference>(arguments...));
}

std::vector<TensorInfo> plain(const std::vector<PythonPort>& ports) {
  return {ports.begin(), ports.end()};
}

class OwnInterpreter : public Interpreter {
 public:
  Module make(const PythonFunction& function, SettingsReader& settings,
              const std::vector<std::string>& given) const override {
    const Locked locked;
    const nb::object callable = call_imports("bind", function, &settings, given);
    return (function.is_fan_out ? make_fan_out : make_function)(
        plain(function.inputs), plain(function.outputs), callable, nb::dict());
  }

  std::vector<std::string> offered_by(const std::string& module) const override {
    const Locked locked;
    return nb::cast<std::vector<std::string>>(call_imports("offered_by", module));
  }

  std::vector<std::string> command() const override {
    const Locked locked;
    const auto words = nb::cast<std::vector<std::filesystem::path>>(call_imports("command"));
    return {words.begin(), words.end()};
  }
};

Module make_imported(const std::string& path, std::vector<PythonPort> inputs,
                     std::vector<PythonPort> outputs, bool is_fan_out, const Settings& settings) {
  return ModuleAccess::make(ModuleAccess::Lookup{
      .name = path,
      .settings = settings,
      .python = PythonFunction{path, std::move(inputs), std::move(outputs), is_fan_out}});
}

}  // namespace

void bind_imports(nb::module_& module) {
  static const auto* const own = new OwnInterpreter;
  set_interpreter(*own);

  nb::class_<PythonPort, TensorInfo>(module, "PythonPort")
      .def("__init__",
           [](PythonPort* self, TensorInfo port, std::string text) {
             new (self) PythonPort{std::move(port), std::move(text)};
           })
      .def_ro("text", &PythonPort::text);
  nb::class_<PythonFunction>(module, "PythonFunction")
      .def_ro("path", &PythonFunction::path)
      .def_ro("inputs", &PythonFunction::inputs)
      .def_ro("outputs", &PythonFunction::outputs)
      .def_ro("is_fan_out", &PythonFunction::is_fan_out)
      .def_prop_ro("folder", [](const PythonFunction& function) {
        return function.folder.empty() ? std::nullopt : std::optional(function.folder);
      });
  using Name = const std::string&;
  nb::class_<SettingsReader>(module, "SettingsReader")
      .def("mention", [](SettingsReader& reader, Name name) { reader.text(name, ""); })
      .def("text", [](SettingsReader& reader, Name name) { return reader.text(name); })
      .def("flag", [](SettingsReader& reader, Name name) { return reader.flag(name); })
      .def("integer", [](SettingsReader& reader, Name name) { return reader.integer(name); })
      .def("number", [](SettingsReader& reader, Name name) { return reader.number(name); })
      .def("numbers", &SettingsReader::numbers)
      .def("path", [](SettingsReader& reader, Name name) { return absolute(reader.path(name)); });
  module.def("import_function", make_imported, WithoutLock());
}

}  // namespace stagewise::python
