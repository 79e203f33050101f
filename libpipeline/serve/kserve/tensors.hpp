#pragma once

#include <stagewise/tensor.hpp>

/// KServe's names for element types, and its binary form of tensors.
namespace stagewise::serve::kserve {

/// Such as "FP32" or "BYTES".
std::string_view datatype_of(ElementType type);
ElementType type_called(std::string_view datatype);

/// Throws for a shape that no request's tensor can have. Otherwise returns how many elements it
/// has.
std::int64_t checked_count(ElementType type, const Shape& shape);

/// The elements lie in row-major order, and each string comes after its size in four bytes. Throws
/// unless that fills `bytes` exactly.
Tensor read_raw(std::string_view bytes, ElementType type, const Shape& shape);
void append_raw(std::string& bytes, const Tensor& tensor);

}  // namespace stagewise::serve::kserve
