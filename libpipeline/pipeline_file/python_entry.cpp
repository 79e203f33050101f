#include "libpipeline/pipeline_file/python_entry.hpp"

#include "graph/base/mapped.hpp"
#include "graph/base/text.hpp"
#include "libpipeline/pipeline_file/options.hpp"

namespace stagewise {
namespace {

/// A type alone, or a map as for any port.
PythonPort read_python_port(const Entry& entry) {
  const bool is_map = entry.kind == Entry::Kind::Map;
  const Entry& type = is_map ? entry.at("type") : entry;
  const std::string text = lower_case(type.text());
  if (text != "str" && text != "bytes") {
    return {is_map ? read_port(entry) : TensorInfo{entry.key, read_type(type)}};
  }
  PythonPort port{{entry.key, ElementType::UInt8, Shape{free_size}}, text};
  if (is_map) {
    entry.allow({"type", "optional"});
    port.is_optional = entry.is_set("optional");
  }
  return port;
}

Entry python_ports_entry(const std::vector<PythonPort>& ports) {
  Entry entry;
  for (const PythonPort& port : ports) {
    if (port.text.empty()) {
      entry.set(port.name, port_entry(port));
    } else {
      entry.set(port.name, port_entry({.is_optional = port.is_optional}));
      entry.children.back().set("type", Entry::of(port.text));
    }
  }
  return entry;
}

bool holds_module(const std::filesystem::path& folder, const std::string& module) {
  const std::string top = module.substr(0, module.find('.'));
  std::error_code missing;
  return exists(folder / (top + ".py"), missing) || exists(folder / top / "__init__.py", missing);
}

}  // namespace

PythonFunction read_python_function(const Entry& module) {
  PythonFunction function{
      module.at("python").text(), mapped(module["takes"].map(), read_python_port),
      mapped(module.at("gives").map(), read_python_port), module.is_set("fan_out")};
  const Entry* const named = module.find("folder");
  const auto folder = absolute("." / (named != nullptr ? named->path() : module.folder()));
  if (holds_module(folder, function.module())) {
    function.folder = weakly_canonical(folder);
  } else if (named != nullptr) {
    named->refuse(fmt::format("there is no Python module {} in it", quote(function.module())));
  }
  return function;
}

void write_python_function(Entry& module, const PythonFunction& function) {
  module.set("python", Entry::of(function.path));
  module.set_unless_empty("takes", python_ports_entry(function.inputs));
  module.set("gives", python_ports_entry(function.outputs));
  if (function.is_fan_out) {
    module.set("fan_out", Entry::of("true"));
  }
}

}  // namespace stagewise
