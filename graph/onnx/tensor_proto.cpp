#include "graph/onnx/tensor_proto.hpp"

#include <onnx/onnx_pb.h>

#include <bit>
#include <charconv>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/tensor/shape.hpp"
#include "graph/tensor/strings.hpp"

namespace stagewise {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian bytes");

struct RawData {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Uses the bytes where they lie, if they can be read there as elements.
Tensor from_bytes(ElementType type, const Shape& shape, RawData raw) {
  auto& [bytes, owner] = raw;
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

/// A stated length of 0 stands for none, as in ONNX Runtime. Then it is `usual_length`, or without
/// that the rest of the file.
RawData external_data(const onnx::TensorProto& proto, ExternalWeights& weights,
                      std::optional<std::uint64_t> usual_length) {
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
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
  if (length == 0) {
    length = usual_length.value_or(bytes.size() - std::min<std::uint64_t>(offset, bytes.size()));
  }
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("external weights file {} is too short: it has {} bytes, and {} are needed at offset {}",
         quote(location), bytes.size(), length, offset);
  }
  // A weight that has been packed is let go of, though others keep the file mapped.
  const std::span<const std::byte> part = bytes.subspan(offset, length);
  return {part, {part.data(), [file, part](const void*) { MappedFile::evict(part); }}};
}

RawData take_raw_data(onnx::TensorProto& proto) {
  const std::shared_ptr<const std::string> raw(proto.release_raw_data());
  return {std::as_bytes(std::span(*raw)), raw};
}

Shape stated_shape(const google::protobuf::RepeatedField<std::int64_t>& sizes) {
  Shape shape(sizes.begin(), sizes.end());
  if (!is_fixed(shape)) {
    fail("its shape {} has a negative size", list_to_string(shape));
  }
  return shape;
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

std::vector<std::string> listed_strings(const onnx::TensorProto& proto, const Shape& shape) {
  if (proto.string_data_size() != element_count(shape)) {
    fail("it holds {} strings, but shape {} needs {}", proto.string_data_size(), to_string(shape),
         element_count(shape));
  }
  return {proto.string_data().begin(), proto.string_data().end()};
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
  const Shape shape = stated_shape(proto.dims());
  if (type == ElementType::String) {
    return string_tensor(shape, listed_strings(proto, shape));
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    if (weights == nullptr) {
      fail("its data is in another file, which only a model's weights may be");
    }
    return from_bytes(type, shape, external_data(proto, *weights, checked_byte_count(type, shape)));
  }
  if (!proto.has_raw_data()) {
    return from_typed_fields(proto, type, shape);
  }
  const RawData raw = take_raw_data(proto);
  if (std::ssize(raw.bytes) / size_of(type) < element_count(shape)) {
    fail("its {} bytes of data are too few for {}", raw.bytes.size(), describe(type, shape));
  }
  return from_bytes(type, shape, raw);
}

Tensor read_sparse_tensor(onnx::SparseTensorProto& proto, ExternalWeights& weights,
                          std::int64_t& dense_bytes) {
  const Tensor values = read_tensor(*proto.mutable_values(), &weights);
  const auto indices = to_vector<std::int64_t>(read_tensor(*proto.mutable_indices(), &weights));
  const Shape shape = stated_shape(proto.dims());
  dense_bytes += checked_byte_count(values.type(), shape);
  if (dense_bytes > limits::sparse_bytes) {
    fail("the sparse weights take more than {} GiB when dense, which is the limit",
         limits::sparse_bytes >> 30);
  }
  Tensor dense(values.type(), shape);
  // Each value has either its place among all elements, or a coordinate on each axis.
  const Shape extents = std::ssize(indices) == values.size() ? Shape{dense.size()} : shape;
  if (std::ssize(indices) != values.size() * std::ssize(extents)) {
    fail("it has {} values, but {} indices", values.size(), indices.size());
  }
  const std::int64_t width = size_of(values.type());
  auto index = indices.begin();
  for (std::int64_t value = 0; value < values.size(); ++value) {
    std::int64_t place = 0;
    for (const std::int64_t extent : extents) {
      if (*index < 0 || *index >= extent) {
        fail("its index {} is out of range", *index);
      }
      place = place * extent + *index++;
    }
    std::copy_n(&values.bytes()[value * width], width, &dense.bytes()[place * width]);
  }
  return self_contained(dense);
}

OpaqueAttribute keep_tensor(onnx::TensorProto& proto, ExternalWeights& weights) try {
  OpaqueAttribute kept{.raw_type = proto.data_type(), .raw_shape = stated_shape(proto.dims())};
  if (narrow_integer_bits(kept.raw_type) > 0 && proto.int32_data_size() > 0) {
    proto.set_raw_data(std::string(proto.int32_data().begin(), proto.int32_data().end()));
    proto.clear_int32_data();
  }
  if (const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
      is_external || proto.has_raw_data()) {
    const RawData raw = is_external ? external_data(proto, weights, {}) : take_raw_data(proto);
    kept.raw_data = from_bytes(ElementType::UInt8, {std::ssize(raw.bytes)}, raw);
    proto.clear_data_location();
    proto.clear_external_data();
  }
  onnx::AttributeProto attribute;
  attribute.set_type(onnx::AttributeProto::TENSOR);
  attribute.mutable_t()->CopyFrom(proto);
  kept.bytes = attribute.SerializeAsString();
  return kept;
} catch (const Error&) {
  return {};  // Its data is missing, so no engine will take it.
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
