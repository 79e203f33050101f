#include "graph/onnx/tensor_proto.hpp"

#include <onnx/onnx_pb.h>

#include <bit>
#include <charconv>

#include "graph/error.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/tensor.hpp"

namespace stagewise {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian bytes");

/// Uses the bytes where they lie, if they can be read there as elements.
Tensor from_bytes(ElementType type, const Shape& shape, std::span<const std::byte> bytes,
                  std::shared_ptr<const void> owner) {
  const std::int64_t needed = checked_byte_count(type, shape);
  if (std::ssize(bytes) != needed) {
    fail("it holds {} bytes, but {} needs {}", bytes.size(), describe(type, shape), needed);
  }
  auto* const data = const_cast<std::byte*>(bytes.data());  // Nothing writes to a constant.
  if (type == ElementType::Bool) {
    return converted(make_tensor(ElementType::UInt8, shape, data, {}), type);
  }
  const Tensor tensor = make_tensor(type, shape, data, {.owner = std::move(owner)});
  return reinterpret_cast<std::uintptr_t>(data) % size_of(type) == 0 ? tensor : tensor.clone();
}

std::uint64_t parse_count(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} of its external data is {}, not a number", entry.key(), quote(text));
  }
  return count;
}

Tensor from_external_file(const onnx::TensorProto& proto, ElementType type, const Shape& shape,
                          ExternalWeights& weights) {
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = checked_byte_count(type, shape);
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") {
      location = entry.value();
    } else if (entry.key() == "offset") {
      offset = parse_count(entry);
    } else if (entry.key() == "length") {
      length = parse_count(entry);
    }
  }
  const auto file = weights.open(location);
  const std::span<const std::byte> bytes = file->bytes();
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("external weights file {} is too short: it has {} bytes, and {} are needed at offset {}",
         quote(location), bytes.size(), length, offset);
  }
  // A weight that has been packed is let go of, though others keep the file mapped.
  const std::span<const std::byte> part = bytes.subspan(offset, length);
  return from_bytes(type, shape, part,
                    {part.data(), [file, part](const void*) { file->evict(part); }});
}

template <typename Field>
Tensor from_field(ElementType type, const Shape& shape, const Field& field) {
  if (field.size() != element_count(shape)) {
    fail("it holds {} elements, but shape {} needs {}", field.size(), to_string(shape),
         element_count(shape));
  }
  Tensor tensor = allocate_tensor(type, shape);
  visit_type(type, [&]<typename T>() {
    T* next = tensor.values<T>().data();
    for (const auto value : field) {
      if constexpr (std::is_class_v<T>) {
        next++->bits = convert_number<std::uint16_t>(value);
      } else {
        *next++ = convert_number<T>(value);
      }
    }
  });
  return tensor;
}

Tensor from_typed_fields(const onnx::TensorProto& proto, ElementType type, const Shape& shape) {
  switch (type) {
    case ElementType::Float32:
      return from_field(type, shape, proto.float_data());
    case ElementType::Float64:
      return from_field(type, shape, proto.double_data());
    case ElementType::Int64:
      return from_field(type, shape, proto.int64_data());
    case ElementType::UInt32:
    case ElementType::UInt64:
      return from_field(type, shape, proto.uint64_data());
    default:
      return from_field(type, shape, proto.int32_data());
  }
}

}  // namespace

Tensor read_tensor(onnx::TensorProto& proto, ExternalWeights* weights) {
  const ElementType type = element_type_from_code(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (!is_fixed(shape)) {
    fail("its shape {} has a negative size", list_to_string(shape));
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    if (weights == nullptr) {
      fail("its data is in another file, which only a model's weights may be");
    }
    return from_external_file(proto, type, shape, *weights);
  }
  if (!proto.has_raw_data()) {
    return from_typed_fields(proto, type, shape);
  }
  const std::shared_ptr<const std::string> raw(proto.release_raw_data());
  if (std::ssize(*raw) / size_of(type) < element_count(shape)) {
    fail("its {} bytes of data are too few for {}", raw->size(), describe(type, shape));
  }
  return from_bytes(type, shape, std::as_bytes(std::span(*raw)), raw);
}

Tensor decode_tensor_proto(std::span<const std::byte> bytes) {
  onnx::TensorProto proto;
  if (bytes.size() > std::numeric_limits<int>::max() ||
      !proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !proto.has_data_type()) {
    fail("it is not an ONNX tensor");
  }
  return read_tensor(proto, nullptr);
}

}  // namespace stagewise
