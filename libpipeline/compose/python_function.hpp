#pragma once

#include <stagewise/library.hpp>

/// Python functions that are named by their import paths. The library has no Python in it, so the
/// Python package lends it the interpreter that it runs in.
namespace stagewise {

struct PythonPort : TensorInfo {
  /// "str" or "bytes" where the function deals in those, which travel as a row of uint8.
  std::string text;
};

/// All that it takes to make a module of one, but for its settings.
struct PythonFunction {
  /// As in "package.module:function".
  std::string path;
  std::vector<PythonPort> inputs;
  std::vector<PythonPort> outputs;
  bool is_fan_out = false;
  /// Absolute, where the module is to come from there; otherwise empty.
  std::filesystem::path folder;

  std::string module() const { return path.substr(0, path.find(':')); }
};

/// No built-in module's name is one.
bool is_import_path(std::string_view name);

/// Any thread may call it.
class Interpreter {
 public:
  virtual ~Interpreter() = default;

  /// Imports the function. `given` names the settings that have values.
  virtual Module make(const PythonFunction& function, SettingsReader& settings,
                      const std::vector<std::string>& given) const = 0;
  /// Imports the module, and gives the import paths of the functions that it offers to peers.
  virtual std::vector<std::string> offered_by(const std::string& module) const = 0;
  /// The words that start a `stagewise` command which imports as this process does. There are none
  /// as long as no function has been imported.
  virtual std::vector<std::string> command() const = 0;
};

/// It must last as long as the process.
void set_interpreter(const Interpreter& interpreter);
/// Throws in a process without one, and says what to use in its place.
const Interpreter& interpreter();
/// As `Interpreter::command`, and empty in a process without one.
std::vector<std::string> python_command();

/// Workers are sent a function's name and ports. The rest of it travels among the settings that it
/// inherits, under names that no parameter can have.
Settings with_marks(Settings inherited, const PythonFunction& function);
PythonFunction from_marks(const Settings& inherited, const std::string& path,
                          const std::vector<TensorInfo>& inputs,
                          const std::vector<TensorInfo>& outputs);

}  // namespace stagewise
