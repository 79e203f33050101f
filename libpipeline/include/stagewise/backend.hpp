#pragma once

#include <stagewise/module.hpp>
#include <stagewise/precision.hpp>

/// Which backends there are, and how to add one.
namespace stagewise {

struct BackendInfo {
  /// As `Options::backends` takes it.
  std::string name;
  bool is_usable = false;
  /// What it runs on, or else why it cannot start.
  std::string description;
};

/// Loads and starts every one that this machine has.
std::vector<BackendInfo> list_backends();

/// A way of running parts of models. It is offered the standard operators that Stagewise knows, on
/// plain tensors and without control flow. Any thread may call each function, several at once.
struct CustomBackend {
  std::string description;
  /// Gets a graph of one node. Returns why it cannot run that, in words that name the operator and
  /// not the node; or nothing if it can.
  std::function<std::optional<std::string>(const OperatorGraph&)> decline;
  /// Gets nodes that it has accepted, in an order in which they can run. The function maps the
  /// graph's inputs to its outputs, and runs on a compute thread.
  std::function<Function(const OperatorGraph&, Precision)> compile;
};

/// Gets the settings behind the name, as in "mine:device=2", and throws if it cannot start.
using BackendFactory = std::function<CustomBackend(const Settings&)>;

/// For the pipelines that this process loads from now on. Throws for a name that is taken, or that
/// has anything but small letters, digits and underscores.
void add_backend(const std::string& name, BackendFactory factory);

/// The contents of an ONNX file, for engines that read those.
std::string to_onnx(const OperatorGraph& graph);

}  // namespace stagewise

/// A plug-in called libstagewise_backend_NAME.so defines this in place of calling `add_backend`.
extern "C" [[gnu::visibility("default")]] void stagewise_backend_v1(
    const stagewise::Settings& settings, stagewise::CustomBackend& backend);
