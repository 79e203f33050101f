#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>

/// ONNX Runtime's library, which is loaded at the first call. Each function throws if it cannot be.
namespace stagewise::ort {

const OrtApi& api();
OrtEnv* environment();
std::string version();

/// Throws the status's message, if there is a status.
void check(OrtStatus* status);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Calls `create(arguments..., &made)`.
template <typename T, typename Create, typename... Arguments>
Owned<T> make(void (*release)(T*), Create create, Arguments... arguments) {
  T* made = nullptr;
  check(create(arguments..., &made));
  return {made, release};
}

}  // namespace stagewise::ort
