#pragma once

#include <stagewise/tensor.hpp>

/// Writing many values into the JSON of a response, without a tree of them.
namespace stagewise::serve {

/// As one flat list, in the fewest digits that give each number back. What is not finite is NaN,
/// Infinity or -Infinity, as Triton writes it. Throws for a string that is not UTF-8.
void append_elements(std::string& json, const Tensor& tensor);

std::string base64_of(std::span<const std::byte> bytes);

}  // namespace stagewise::serve
