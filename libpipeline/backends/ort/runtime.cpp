#include "libpipeline/backends/ort/runtime.hpp"

#include <dlfcn.h>

#include "graph/base/error.hpp"

namespace stagewise::ort {
namespace {

/// That of ONNX Runtime 1.18, the first to read the files that we write.
constexpr std::uint32_t api_version = 18;

void* open_library() {
  const char* const chosen = std::getenv("STAGEWISE_ORT_LIBRARY");
  const char* const file = chosen != nullptr ? chosen : STAGEWISE_ORT_LIBRARY;
  if (void* const library = dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    return library;
  }
  const std::string cause = dlerror();
  if (void* const library = chosen == nullptr ? dlopen("libonnxruntime.so.1", RTLD_NOW) : nullptr) {
    return library;
  }
  fail("{}; {}", printable(cause),
       cause.find("libstdc++") != std::string::npos
           ? "name the libstdc++.so.6 that came with it in LD_PRELOAD"
           : "STAGEWISE_ORT_LIBRARY can name another libonnxruntime.so");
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
