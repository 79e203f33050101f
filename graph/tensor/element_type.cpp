#include "graph/tensor/element_type.hpp"

#include <array>

#include "graph/base/error.hpp"

namespace stagewise {
namespace {

struct TypeInfo {
  std::string_view name;
  NumberKind kind = NumberKind::None;
  std::int64_t size = 0;
};

/// By ONNX's number. Types without a size are the ones that we decline.
constexpr auto known_types = std::to_array<TypeInfo>({
    {"undefined"},
    {"float32", NumberKind::Floating, 4},
    {"uint8", NumberKind::Integer, 1},
    {"int8", NumberKind::Integer, 1},
    {"uint16", NumberKind::Integer, 2},
    {"int16", NumberKind::Integer, 2},
    {"int32", NumberKind::Integer, 4},
    {"int64", NumberKind::Integer, 8},
    {"string", NumberKind::None, sizeof(std::string_view)},
    {"bool", NumberKind::Boolean, 1},
    {"float16", NumberKind::Floating, 2},
    {"float64", NumberKind::Floating, 8},
    {"uint32", NumberKind::Integer, 4},
    {"uint64", NumberKind::Integer, 8},
    {"complex64"},
    {"complex128"},
    {"bfloat16", NumberKind::Floating, 2},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

const TypeInfo& info(ElementType type) {
  return known_types.at(static_cast<std::size_t>(type));
}

}  // namespace

std::string_view name_of(ElementType type) {
  return info(type).name;
}

NumberKind kind_of(ElementType type) {
  return info(type).kind;
}

std::int64_t size_of(ElementType type) {
  return info(type).size;
}

ElementType element_type_from_code(std::int64_t code) {
  if (code < 0 || code >= std::ssize(known_types)) {
    fail("element type number {} is not supported", code);
  }
  const auto type = static_cast<ElementType>(code);
  if (size_of(type) == 0) {
    fail("element type {} is not supported", name_of(type));
  }
  return type;
}

void fail_on_strings() {
  fail("it takes numbers; strings are not supported there");
}

void fail_on_undefined_type() {
  fail("the tensor has no element type");
}

}  // namespace stagewise
