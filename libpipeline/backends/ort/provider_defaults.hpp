#pragma once

#include <map>
#include <string>

#include <stagewise/precision.hpp>

/// The defaults that the ort backend gives to ONNX Runtime's providers.
namespace stagewise::ort {

/// A provider's options, with those added that hold it to `precision`. The user's own stand.
inline std::map<std::string, std::string> with_precision(std::map<std::string, std::string> options,
                                                         const std::string& provider,
                                                         Precision precision) {
  // Left to itself, this provider rounds the factors of float32 products to TensorFloat-32.
  if (provider == "CUDA") {
    options.emplace("use_tf32", precision == Precision::Float32 ? "0" : "1");
  }
  return options;
}

}  // namespace stagewise::ort
