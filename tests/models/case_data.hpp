#pragma once

#include <filesystem>

#include <stagewise/plan_info.hpp>

/// The files of ONNX's conformance cases.
namespace stagewise::test {

/// Whether the model's inputs and outputs are all tensors of the numeric types up to bfloat16.
bool has_plain_ports(const std::filesystem::path& model);

/// From `ROLE_N.pb` in the folder. An optional that holds nothing is left out.
Tensors read_ports(const std::filesystem::path& folder, std::string_view role,
                   const std::vector<TensorInfo>& ports);

}  // namespace stagewise::test
