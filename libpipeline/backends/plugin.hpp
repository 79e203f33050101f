#pragma once

#include "graph/backend/backend.hpp"

/// What a backend that is built as a plug-in exports.
namespace stagewise {

/// A backend's whole name, such as "cuda:1" or "ort:provider=CUDA:device_id=1".
struct BackendName {
  /// Throws unless it starts with small letters, digits and underscores.
  explicit BackendName(std::string text);

  std::string whole;
  /// What comes before the first colon.
  std::string family;
  /// A first one without a key is "device". A value may itself hold colons.
  std::map<std::string, std::string> settings;
};

/// What this project's own plug-ins offer. They use its inner headers, and so must be of its build.
struct Plugin {
  const char* version;
  /// It must not need a device yet, since the subgraphs may be for workers.
  std::shared_ptr<const Backend> (*make)(const BackendName& name);
  /// Settings to list it with too, such as ":1"; may be null.
  std::vector<std::string> (*variants)();
};

}  // namespace stagewise

extern "C" [[gnu::visibility("default")]] const stagewise::Plugin* stagewise_plugin();
