#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/variant.h>

#include "graph/base/mapped.hpp"
#include "libpipeline/compose/recipe.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

using Path = std::filesystem::path;
using Ports = std::vector<TensorInfo>;
using Names = std::vector<std::string>;

Tensors with_skips(const MaybeTensors& returned) {
  Tensors tensors;
  for (const auto& [name, tensor] : returned) {
    tensors.emplace(name, tensor.value_or(Tensor()));
  }
  return tensors;
}

template <typename Result, typename Argument>
Result call_locked(const Held& function, const Argument& argument) {
  const Locked locked;
  return nb::cast<Result>(call(function, nb::make_tuple<nb::rv_policy::copy>(argument)));
}

/// It waits for the interpreter's lock on threads of its own.
FunctionOptions python_options(const nb::dict& given) {
  return function_options(given, {.runs_on = RunsOn::BlockingThread});
}

using Factories = std::map<std::string, nb::object>;

ModelOptions with_replacements(const nb::dict& given, const Factories& replace) {
  ModelOptions options = model_options(given);
  for (const auto& [key, factory] : replace) {
    options.replace[key] = [held = hold(factory)](const Node& node) {
      return call_locked<Module>(held, node);
    };
  }
  return options;
}

Module make_model(const Path& file, const Factories& replace, const nb::dict& given) {
  const ModelOptions options = with_replacements(given, replace);
  const Unlocked unlocked;
  return Module::model(file, options);
}

Module make_operators(Ports inputs, Tensors weights, std::vector<Node> nodes, Names outputs,
                      int opset, const Factories& replace, const nb::dict& given) {
  const ModelOptions options = with_replacements(given, replace);
  const Unlocked unlocked;
  return Module::operators(
      {std::move(inputs), std::move(weights), std::move(nodes), std::move(outputs), opset},
      options);
}

/// Those of its settings that are paths, made absolute.
std::map<std::string, Path> paths_of(const Module& module) {
  const auto recipe = ModuleAccess::part("", module).recipe;
  const auto* const named = std::get_if<Recipe::Named>(&recipe->kind);
  return named != nullptr ? named->paths : std::map<std::string, Path>();
}

/// Options that are not given stay as they are.
Module with_options(const Module& module, const nb::dict& given) {
  const FunctionOptions* const own = detail::ModuleAccess::definition(module).function_options();
  return module.with(function_options(given, own != nullptr ? *own : FunctionOptions()));
}

void bind_module(nb::module_& module) {
  nb::class_<Node>(module, "Node")
      .def(nb::init<std::string, Names, Names, std::map<std::string, Node::Attribute>>())
      .def_ro("type", &Node::type)
      .def_ro("inputs", &Node::inputs)
      .def_ro("outputs", &Node::outputs)
      .def_ro("attributes", &Node::attributes);
  nb::class_<Module>(module, "Module")
      .def_static("model", make_model)
      .def_static("operators", make_operators)
      .def_static("function", make_function)
      .def_static("fan_out", make_fan_out)
      .def_static("gather", &Module::gather)
      .def_static("pipeline", nb::overload_cast<const Builder&>(&Module::pipeline), WithoutLock())
      .def_static("pipeline", nb::overload_cast<const Path&>(&Module::pipeline), WithoutLock())
      .def_static("builtin", &Module::builtin, WithoutLock())
      .def_static("library", &Module::library, WithoutLock())
      .def("with_options", with_options)
      .def_prop_ro("paths", paths_of)
      .def_prop_ro("inputs", &Module::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Module::outputs, nb::rv_policy::copy);
}

}  // namespace

Module make_function(Ports inputs, Ports outputs, nb::handle callable, const nb::dict& options) {
  const auto function = [held = hold(callable)](const Tensors& arguments) {
    return with_skips(call_locked<MaybeTensors>(held, arguments));
  };
  return Module::function(std::move(inputs), std::move(outputs), function, python_options(options));
}

Module make_fan_out(Ports inputs, Ports outputs, nb::handle callable, const nb::dict& options) {
  const auto function = [held = hold(callable)](const Tensors& arguments) {
    const auto returned = call_locked<std::vector<MaybeTensors>>(held, arguments);
    return mapped(returned, with_skips);
  };
  return Module::fan_out(std::move(inputs), std::move(outputs), function, python_options(options));
}

void bind_composition(nb::module_& module) {
  bind_module(module);
  constexpr auto itself = nb::rv_policy::none;
  nb::class_<Builder>(module, "Builder")
      .def(nb::init<>())
      .def("add", &Builder::add, itself)
      .def("input", nb::overload_cast<TensorInfo, const Names&>(&Builder::input), itself)
      .def("connect", &Builder::connect, itself)
      .def("output", &Builder::output, itself)
      .def("state", &Builder::state, itself)
      .def("parameters", &Builder::parameters, itself);

  nb::class_<CallInfo>(module, "CallInfo")
      .def_ro("stream", &CallInfo::stream)
      .def_ro("is_stopped", &CallInfo::is_stopped);
  module.def("current_call", current_call);
}

}  // namespace stagewise::python
