#include "libpipeline/compile/backend_registry.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <set>

#include "graph/base/error.hpp"
#include "libpipeline/backends/cpu/cpu_backend.hpp"
#include "libpipeline/backends/custom/custom_backend.hpp"
#include "libpipeline/backends/plugin.hpp"

namespace stagewise {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_prefix = "libstagewise_backend_";

/// Those of STAGEWISE_BACKEND_PATH, and then the one beside this library.
std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  const char* const variable = std::getenv("STAGEWISE_BACKEND_PATH");
  const std::string_view list = variable != nullptr ? variable : "";
  for (const auto part : std::views::split(list, ':')) {
    if (!part.empty()) {
      folders.emplace_back(part.begin(), part.end());
    }
  }
  if (Dl_info library{}; dladdr(&file_prefix, &library) != 0) {
    folders.push_back(fs::path(library.dli_fname).parent_path() / "stagewise");
  }
  return folders;
}

/// By family. Of two with one name, the first counts.
std::map<std::string, fs::path> plugin_files() {
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : plugin_folders()) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const fs::path& file = entry.path();
      if (const std::string stem = file.stem();
          stem.starts_with(file_prefix) && file.extension() == ".so") {
        files.emplace(stem.substr(file_prefix.size()), file);
      }
    }
  }
  return files;
}

/// It is never unloaded, since a result may hold a deleter of its own.
class PluginFile {
 public:
  explicit PluginFile(const fs::path& file) : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
      fail("its plug-in does not load: {}", printable(dlerror()));
    }
  }

  /// Null for one that uses the public interface.
  const Plugin* own() const {
    const auto get =
        reinterpret_cast<decltype(&stagewise_plugin)>(dlsym(handle_, "stagewise_plugin"));
    if (get != nullptr && std::string_view(get()->version) != STAGEWISE_VERSION) {
      fail("its plug-in is of version {}, and this library of {}", get()->version,
           STAGEWISE_VERSION);
    }
    return get != nullptr ? get() : nullptr;
  }

  std::shared_ptr<const Backend> make(const BackendName& name) const {
    if (const Plugin* const plugin = own()) {
      return plugin->make(name);
    }
    const auto fill =
        reinterpret_cast<decltype(&stagewise_backend_v1)>(dlsym(handle_, "stagewise_backend_v1"));
    if (fill == nullptr) {
      fail("its plug-in does not define stagewise_backend_v1");
    }
    CustomBackend backend;
    fill(name.settings, backend);
    return make_custom_backend(name.whole, std::move(backend));
  }

 private:
  void* handle_;
};

/// Those of `add_backend`.
class Added {
 public:
  static Added& all() {
    static auto* const added = new Added;
    return *added;
  }

  bool add(const std::string& name, BackendFactory factory) {
    const std::lock_guard lock(mutex_);
    return factories_.emplace(name, std::move(factory)).second;
  }

  std::map<std::string, BackendFactory> factories() {
    const std::lock_guard lock(mutex_);
    return factories_;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, BackendFactory> factories_;
};

std::set<std::string> families() {
  std::set<std::string> all{"cpu"};
  std::ranges::copy(Added::all().factories() | std::views::keys, std::inserter(all, all.end()));
  std::ranges::copy(plugin_files() | std::views::keys, std::inserter(all, all.end()));
  return all;
}

std::string why_absent(const std::string& family) {
  if (family == "cuda" || family == "ort") {
    return fmt::format("this build lacks it, since CMake did not find {}; see docs/backends.md",
                       family == "ort" ? "ONNX Runtime" : "nvcc, cuDNN and cuBLASLt");
  }
  const std::set<std::string> known = families();
  return "there is none of that name; there are " +
         quote_all(std::vector(known.begin(), known.end()));
}

std::shared_ptr<const Backend> open(const BackendName& name) {
  if (name.family == "cpu") {
    if (!name.settings.empty()) {
      fail("it has no settings");
    }
    return make_cpu_backend();
  }
  if (const auto added = Added::all().factories(); added.contains(name.family)) {
    return make_custom_backend(name.whole, added.at(name.family)(name.settings));
  }
  const std::map<std::string, fs::path> files = plugin_files();
  if (!files.contains(name.family)) {
    throw Error(why_absent(name.family));
  }
  return PluginFile(files.at(name.family)).make(name);
}

auto cannot_start(const std::string& name) {
  return [&name] { return fmt::format("the backend {} cannot start: ", quote(name)); };
}

BackendInfo try_backend(const std::string& name) {
  try {
    const std::string description = open(BackendName(name))->start();
    return {name, true, description};
  } catch (...) {
    return {name, false, current_error_message()};
  }
}

/// They may start even if the family's default does not, as a second card may.
std::vector<std::string> variants_of(const std::string& family) try {
  const std::map<std::string, fs::path> files = plugin_files();
  const Plugin* const plugin =
      files.contains(family) ? PluginFile(files.at(family)).own() : nullptr;
  return plugin != nullptr && plugin->variants != nullptr ? plugin->variants()
                                                          : std::vector<std::string>();
} catch (const Error&) {
  return {};  // The family's own entry says why.
}

}  // namespace

BackendName::BackendName(std::string text)
    : whole(std::move(text)), family(whole.substr(0, whole.find(':'))) {
  if (family.empty() ||
      family.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    fail("a backend's name has only small letters, digits and underscores");
  }
  std::string* value = nullptr;
  for (const auto piece : std::views::split(whole, ':') | std::views::drop(1)) {
    const std::string part(piece.begin(), piece.end());
    const std::size_t equals = part.find('=');
    if (equals == std::string::npos && value != nullptr) {
      *value += ':' + part;
    } else {
      value = &settings[equals == std::string::npos ? "device" : part.substr(0, equals)];
      *value = part.substr(equals + 1);
    }
  }
}

std::shared_ptr<const Backend> make_backend(const std::string& name) {
  return with_context(cannot_start(name), [&] { return open(BackendName(name)); });
}

void require_start(const Backend& backend) {
  const std::string name = backend.name();
  with_context(cannot_start(name), [&] { backend.start(); });
}

Backends backends_for(const CutOptions& options, bool are_for_workers) {
  std::vector<std::string> names = options.preferences.order;
  std::ranges::copy(options.preferences.pins | std::views::values, std::back_inserter(names));
  Backends backends;
  for (const std::string& name : names) {
    if (name != "cpu" && std::ranges::count(backends, name, &Backend::name) == 0) {
      backends.push_back(make_backend(name));
      if (!are_for_workers) {
        require_start(*backends.back());
      }
    }
  }
  backends.push_back(make_cpu_backend());
  return backends;
}

void add_backend(const std::string& name, BackendFactory factory) {
  if (BackendName(name).family != name || !factory) {
    fail("the backend {} needs a factory, and a name without settings", quote(name));
  }
  if (families().contains(name) || !Added::all().add(name, std::move(factory))) {
    fail("there is a backend {} already", quote(name));
  }
}

std::vector<BackendInfo> list_backends() {
  std::set<std::string> names = families();
  names.insert({"cuda", "ort"});
  std::vector<BackendInfo> entries;
  for (const std::string& name : names) {
    entries.push_back(try_backend(name));
    for (const std::string& variant : variants_of(name)) {
      entries.push_back(try_backend(name + variant));
    }
  }
  return entries;
}

}  // namespace stagewise
