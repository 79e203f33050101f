#include "libpipeline/compose/python_function.hpp"

#include <atomic>

#include "graph/base/error.hpp"
#include "graph/base/mapped.hpp"

namespace stagewise {
namespace {

std::atomic<const Interpreter*> lent_interpreter = nullptr;

// Workers read these, so a change to them needs a new `protocol_version`.
constexpr const char* fan_out_mark = "#fan_out";
constexpr const char* input_mark = "#takes ";
constexpr const char* output_mark = "#gives ";

}  // namespace

bool is_import_path(std::string_view name) {
  return name.find(':') != std::string_view::npos;
}

void set_interpreter(const Interpreter& interpreter) {
  lent_interpreter = &interpreter;
}

const Interpreter& interpreter() {
  const Interpreter* const lent = lent_interpreter;
  if (lent == nullptr) {
    fail(
        "this program has no Python in it; for Python functions, use the Python package "
        "stagewise, or the stagewise command that comes with it");
  }
  return *lent;
}

std::vector<std::string> python_command() {
  return lent_interpreter != nullptr ? interpreter().command() : std::vector<std::string>();
}

Settings with_marks(Settings inherited, const PythonFunction& function) {
  inherited[fan_out_mark] = function.is_fan_out ? "true" : "false";
  for (const PythonPort& port : function.inputs) {
    inherited[input_mark + port.name] = port.text;
  }
  for (const PythonPort& port : function.outputs) {
    inherited[output_mark + port.name] = port.text;
  }
  return inherited;
}

PythonFunction from_marks(const Settings& inherited, const std::string& path,
                          const std::vector<TensorInfo>& inputs,
                          const std::vector<TensorInfo>& outputs) {
  const auto mark = [&](const std::string& name) {
    const auto found = inherited.find(name);
    return found != inherited.end() ? found->second : "";
  };
  const auto marked = [&](const std::vector<TensorInfo>& ports, const char* side) {
    return mapped(ports, [&](const auto& port) {
      return PythonPort{port, mark(side + port.name)};
    });
  };
  return {path, marked(inputs, input_mark), marked(outputs, output_mark),
          mark(fan_out_mark) == "true"};
}

}  // namespace stagewise
