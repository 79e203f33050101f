#pragma once

#include "graph/tensor/tensor.hpp"

/// Tensors of strings. Their elements are views, so whatever moves bytes moves strings too. A
/// tensor that was filled that way refers to its source's characters, and must be made
/// `self_contained` before the source goes.
namespace stagewise {

inline std::span<const std::string_view> strings_in(const Tensor& tensor) {
  return tensor.values<std::string_view>();
}

/// The tensor, which must be from `allocate_tensor`, keeps the characters.
void set_string(Tensor& tensor, std::int64_t position, std::string text);

Tensor string_tensor(Shape shape, const std::vector<std::string>& texts);

/// A copy with characters of its own; or the tensor itself, if it holds numbers.
Tensor self_contained(const Tensor& tensor);

/// The memory that its elements take: with the characters of strings, and the items of a sequence.
std::int64_t total_bytes(const Tensor& tensor);

/// `convert_elements` where either tensor holds strings. Throws for text that is no such number.
void convert_strings(const Tensor& source, Tensor& target);

}  // namespace stagewise
