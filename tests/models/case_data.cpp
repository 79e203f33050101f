#include "tests/models/case_data.hpp"

#include <onnx/onnx-data_pb.h>
#include <onnx/onnx_pb.h>

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/onnx/reader.hpp"
#include "graph/tensor/tensor.hpp"
#include "tests/support/folder.hpp"

namespace stagewise::test {
namespace {

template <typename Message>
Message parse(const std::filesystem::path& path) {
  Message message;
  if (!message.ParseFromString(read_file(path))) {
    fail("cannot parse {}", path.string());
  }
  return message;
}

Tensor to_tensor(const onnx::TensorProto& proto, ElementType type) {
  Tensor stored = decode_tensor_proto(bytes_of(proto.SerializeAsString()));
  // Older releases store the bits of bfloat16 as uint16.
  if (type == ElementType::BFloat16 && stored.type() == ElementType::UInt16) {
    copy_bytes(std::exchange(stored, allocate_tensor(type, stored.shape())), stored);
  }
  return stored;
}

Tensor to_sequence(const onnx::SequenceProto& proto, ElementType type) {
  std::vector<Tensor> items;
  for (const onnx::TensorProto& item : proto.tensor_values()) {
    items.push_back(to_tensor(item, type));
  }
  return Tensor::sequence(type, items);
}

Tensor read_port(const std::filesystem::path& path, const TensorInfo& port) {
  if (!port.is_optional) {
    return port.is_sequence ? to_sequence(parse<onnx::SequenceProto>(path), port.type)
                            : to_tensor(parse<onnx::TensorProto>(path), port.type);
  }
  const auto optional = parse<onnx::OptionalProto>(path);
  return optional.has_tensor_value()     ? to_tensor(optional.tensor_value(), port.type)
         : optional.has_sequence_value() ? to_sequence(optional.sequence_value(), port.type)
                                         : Tensor();
}

}  // namespace

bool has_plain_ports(const std::filesystem::path& model) {
  const onnx::GraphProto graph = parse<onnx::ModelProto>(model).graph();
  const auto is_plain = [](const onnx::ValueInfoProto& port) {
    const int code = port.type().tensor_type().elem_type();
    return code <= onnx::TensorProto::BFLOAT16 && size_of(static_cast<ElementType>(code)) > 0;
  };
  return std::ranges::all_of(graph.input(), is_plain) &&
         std::ranges::all_of(graph.output(), is_plain);
}

Tensors read_ports(const std::filesystem::path& folder, std::string_view role,
                   const std::vector<TensorInfo>& ports) {
  Tensors tensors;
  for (std::size_t port = 0; port < ports.size(); ++port) {
    if (const Tensor tensor =
            read_port(folder / fmt::format("{}_{}.pb", role, port), ports[port])) {
      tensors[ports[port].name] = tensor;
    }
  }
  return tensors;
}

}  // namespace stagewise::test
