#pragma once

#include <set>

#include <stagewise/error.hpp>
#include <stagewise/module.hpp>

/// For shared libraries that offer modules to pipeline files.
namespace stagewise {

/// A module's settings. Each call throws an `Error` for a value of another kind, or for a missing
/// one that has no fallback. A setting that nothing asks for is reported as unknown.
class SettingsReader {
 public:
  std::string text(const std::string& name, const std::optional<std::string>& fallback = {});
  /// One of `choices`, the first of which is the fallback.
  std::string choice(const std::string& name, const std::vector<std::string>& choices);
  bool flag(const std::string& name, bool fallback = false);
  std::int64_t integer(const std::string& name, std::optional<std::int64_t> fallback = {});
  double number(const std::string& name, std::optional<double> fallback = {});
  /// A list, or one number; empty if the setting is missing.
  std::vector<double> numbers(const std::string& name);
  /// In a pipeline file, it is relative to that file. A module that asks for one never runs on a
  /// worker.
  std::filesystem::path path(const std::string& name);

 private:
  friend struct detail::ModuleAccess;

  SettingsReader() = default;
  /// Null if it is missing and may be.
  const std::string* find(const std::string& name, bool may_be_missing);

  Settings given_;
  /// The attributes of a node that the module replaces.
  Settings inherited_;
  std::filesystem::path folder_;
  std::set<std::string> asked_;
  std::set<std::string> paths_;
  bool refuses_paths_ = false;
};

using ModuleFactories = std::map<std::string, std::function<Module(SettingsReader&)>>;

}  // namespace stagewise

/// A library defines this function, and in it adds a factory for each of its modules.
extern "C" [[gnu::visibility("default")]] void stagewise_modules_v1(
    stagewise::ModuleFactories& factories);
