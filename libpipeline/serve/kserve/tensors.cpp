#include "libpipeline/serve/kserve/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/tensor/shape.hpp"
#include "graph/tensor/strings.hpp"
#include "libpipeline/io/bytes.hpp"
#include "libpipeline/serve/base/limits.hpp"
#include "libpipeline/serve/base/refusal.hpp"

namespace stagewise::serve::kserve {
namespace {

using Datatype = std::pair<std::string_view, ElementType>;

constexpr auto datatypes = std::to_array<Datatype>({{"BOOL", ElementType::Bool},
                                                    {"UINT8", ElementType::UInt8},
                                                    {"UINT16", ElementType::UInt16},
                                                    {"UINT32", ElementType::UInt32},
                                                    {"UINT64", ElementType::UInt64},
                                                    {"INT8", ElementType::Int8},
                                                    {"INT16", ElementType::Int16},
                                                    {"INT32", ElementType::Int32},
                                                    {"INT64", ElementType::Int64},
                                                    {"FP16", ElementType::Float16},
                                                    {"FP32", ElementType::Float32},
                                                    {"FP64", ElementType::Float64},
                                                    {"BF16", ElementType::BFloat16},
                                                    {"BYTES", ElementType::String}});

Tensor read_strings(std::string_view bytes, const Shape& shape, std::int64_t count) {
  std::vector<std::string> texts;
  for (std::uint32_t size = 0; std::ssize(texts) < count && bytes.size() >= sizeof(size);) {
    std::memcpy(&size, bytes.data(), sizeof(size));
    bytes.remove_prefix(sizeof(size));
    if (size > bytes.size()) {
      fail("element {} claims {} bytes, but only {} are left", texts.size(), size, bytes.size());
    }
    texts.emplace_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  if (std::ssize(texts) < count || !bytes.empty()) {
    fail("the data has {} elements and {} more bytes, but the shape {} has {} elements",
         texts.size(), bytes.size(), to_string(shape), count);
  }
  return string_tensor(shape, texts);
}

}  // namespace

std::string_view datatype_of(ElementType type) {
  const auto* const found = std::ranges::find(datatypes, type, &Datatype::second);
  return found != datatypes.end() ? found->first : "INVALID";
}

ElementType type_called(std::string_view datatype) {
  const auto* const found = std::ranges::find(datatypes, datatype, &Datatype::first);
  if (found == datatypes.end()) {
    fail("the datatype {} is none of {}", quote(datatype), quote_keys(datatypes));
  }
  return found->second;
}

std::int64_t checked_count(ElementType type, const Shape& shape) {
  const std::int64_t count = checked_byte_count(type, shape) / size_of(type);
  if (type == ElementType::String && count > most_values) {
    fail("it has {} strings, but the limit is {}", count, most_values);
  }
  return count;
}

Tensor read_raw(std::string_view bytes, ElementType type, const Shape& shape) {
  const std::int64_t count = checked_count(type, shape);
  if (type == ElementType::String) {
    return read_strings(bytes, shape, count);
  }
  if (count * size_of(type) != std::ssize(bytes)) {
    fail("the data has {} bytes, but {} has {}", bytes.size(), describe(type, shape),
         count * size_of(type));
  }
  if (type == ElementType::Bool &&
      std::ranges::any_of(bytes, [](unsigned char byte) { return byte > 1; })) {
    fail("the data has a BOOL that is neither 0 nor 1");
  }
  Tensor tensor = allocate_tensor(type, shape);
  bytes.copy(reinterpret_cast<char*>(tensor.bytes().data()), bytes.size());
  return tensor;
}

void append_raw(std::string& bytes, const Tensor& tensor) {
  if (tensor.type() != ElementType::String) {
    bytes += io::as_text(tensor.bytes());
    return;
  }
  for (const std::string_view text : strings_in(tensor)) {
    const auto size = static_cast<std::uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
  }
}

}  // namespace stagewise::serve::kserve
