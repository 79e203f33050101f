#include "libpipeline/backends/ort/runtime.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "graph/base/error.hpp"

namespace stagewise::ort {
namespace {

namespace fs = std::filesystem;

/// That of ONNX Runtime 1.18, the first to read the files that we write.
constexpr std::uint32_t api_version = 18;

/// The library in pip's `onnxruntime` package, whose name ends in its version; empty if none.
fs::path library_in_package(const fs::path& package) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(package / "capi", ignored)) {
    if (entry.path().filename().string().starts_with("libonnxruntime.so")) {
      return entry.path();
    }
  }
  return {};
}

/// The files to try, in order. No path of the build is compiled in, since packages travel.
std::vector<fs::path> candidates() {
  if (const char* const chosen = std::getenv("STAGEWISE_ORT_LIBRARY")) {
    return {chosen};
  }
  std::vector<fs::path> files;
  // The Python package says where its interpreter would find ONNX Runtime's.
  if (const char* const package = std::getenv("STAGEWISE_ORT_PACKAGE")) {
    files.push_back(library_in_package(package));
  }
  if (Dl_info plugin{}; dladdr(&api_version, &plugin) != 0) {
    const fs::path folder = fs::path(plugin.dli_fname).parent_path();
    // CMake's link is resolved, so that the library finds those beside it.
    std::error_code ignored;
    files.push_back(fs::canonical(folder / "libonnxruntime.so", ignored));
    // In a wheel, this is site-packages/stagewise/lib/stagewise.
    files.push_back(library_in_package(folder / "../../../onnxruntime"));
  }
  std::erase(files, fs::path());
  files.emplace_back("libonnxruntime.so.1");
  return files;
}

void* open_library() {
  std::string cause;
  for (const fs::path& file : candidates()) {
    if (void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      return library;
    }
    if (cause.empty()) {
      cause = dlerror();
    }
  }
  fail("{}; {}", printable(cause),
       cause.find("libstdc++") != std::string::npos
           ? "name the libstdc++.so.6 that came with it in LD_PRELOAD"
           : "STAGEWISE_ORT_LIBRARY can name another libonnxruntime.so, and the Python package "
             "finds that of `pip install onnxruntime`");
}

const OrtApiBase& base() {
  static const OrtApiBase* const loaded = [] {
    const auto get =
        reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(open_library(), "OrtGetApiBase"));
    if (get == nullptr) {
      fail("its library is not ONNX Runtime's");
    }
    return get();
  }();
  return *loaded;
}

}  // namespace

std::string version() {
  return base().GetVersionString();
}

const OrtApi& api() {
  static const OrtApi* const table = base().GetApi(api_version);
  if (table == nullptr) {
    fail("ONNX Runtime {} is older than 1.{}", version(), api_version);
  }
  return *table;
}

OrtEnv* environment() {
  // Never released, since a static pipeline may still be draining when statics are destroyed.
  static OrtEnv* const made = [] {
    OrtEnv* created = nullptr;
    check(api().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "stagewise", &created));
    check(api().DisableTelemetryEvents(created));
    return created;
  }();
  return made;
}

void check(OrtStatus* status) {
  if (status != nullptr) {
    const Owned<OrtStatus> owned(status, api().ReleaseStatus);
    std::string message = api().GetErrorMessage(status);
    message.erase(message.find_last_not_of(" \n") + 1);
    // The library has no code of its own for a lack of memory.
    const bool lacks_memory = message.find("Failed to allocate memory") != std::string::npos ||
                              message.find("bad_alloc") != std::string::npos;
    throw Error(printable(message), ErrorKind::Failed,
                lacks_memory ? Fault::Runtime : Fault::Request);
  }
}

}  // namespace stagewise::ort
